#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# scripts/hardware-report tells all about the card, and nothing about its owner.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

report=/tmp/report.txt

is_complete() {
	local pattern
	"$VM_CHECKOUT/scripts/hardware-report" "$report" || { tail -n 50 "$report" && false; }
	for pattern in "$(uname -r)" max_qp_wr profile/num_qp '5 passed, 0 failed' '\] rthca 0000'; do
		grep -q -- "$pattern" "$report" || fail "the report lacks '$pattern'"
	done
}

is_masked() {
	local file secret
	grep 'node_guid.*<guid' "$report"
	grep '<host> was here' "$report"
	for file in /sys/class/infiniband/*/{node_guid,sys_image_guid,ports/*/gids/0}; do
		secret=$(tr -d : <"$file" | tail -c 13)
		! tr -d :- <"$report" | grep -i -e "$secret" -e "$HOSTNAME" || fail "that gives $file away"
	done
}

in_vm || skip_all "needs the checkout, so it runs only in a guest"
begin
echo "rthca: $HOSTNAME was here" >/dev/kmsg
check "the report has versions, capabilities, profile, results and log" is_complete
check "it has no GUID and no host name" is_masked
finish
