#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# A card can be unbound while a program holds QPs and mappings, and bound again.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

driver=/sys/bus/pci/drivers/rthca

unbind_does_not_wait() {
	local end=$1 address=$2 holder line
	coproc ./holder "$end"
	holder=$COPROC_PID
	exec 3<&"${COPROC[0]}"
	read -r -t "$patience" line <&3
	expect_equal "the holder's first line" "$line" ready

	timeout "$patience" tee "$driver/unbind" <<<"$address"
	[[ ! -e /sys/class/infiniband/${end%:*} ]] || fail "${end%:*} is still there"
	kill -USR1 "$holder"
	cat <&3
	wait "$holder"
}

works_again() {
	local end=$1 address=$2
	echo "$address" >"$driver/bind"
	expect_equal "the address of ${end%:*}" "$(pci_address_of "${end%:*}")" "$address"
	fabric-up
	../traffic/payload "rc_send *$end*"
}

in_vm || skip_all "takes cards away, so it runs only in a guest"
[[ -d $driver ]] || skip_all "needs rthca"
begin
find_ends
for end in "${ends[@]}"; do
	address=$(pci_address_of "${end%:*}")
	check "${end%:*} is unbound under a program, which gets errors" unbind_does_not_wait "$end" "$address"
	check "${end%:*} is bound again and carries traffic" works_again "$end" "$address"
done
finish
