#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Fatal errors of the card and of its bus, under load.
cd "$(dirname "$0")" || exit
. ./victim.sh

. ./users.sh
. ../kernel_verbs/module.sh

catastrophic() {
	fault catastrophic
}

# A malformed TLP, which is fatal.
aer_error() {
	local bus=${address:5:2}
	modprobe aer_inject
	printf '%b' "\\x$bus" '\0\0\0' '\0\0\x04\0' "$(printf '\\0%.0s' {1..24})" >/tmp/aer
	cat /tmp/aer >/dev/aer_inject
}

profile() {
	ibv_devinfo -v -d "$device" | grep -E '^\s(max_|node_guid)'
	[[ $driver != rthca ]] || grep -r . "/sys/class/infiniband/$device/profile" --exclude=pinned_bytes
}

was_reset() {
	(($(stat_of .counters.resets) > $1))
}

comes_back() {
	local deadline=$((SECONDS + patience))
	until is_back && was_reset "$1"; do
		((SECONDS < deadline)) || { touch /tmp/stuck && fail "it is not back after $patience s"; }
		sleep 0.5
	done
}

has_ended() {
	[[ ! -d /proc/$1 ]]
}

# kernel_users ERROR
kernel_users() {
	local resets
	resets=$(stat_of .counters.resets)
	hold_requests "$end" "$end"
	"$1"
	# shellcheck disable=SC2154 # hold_requests sets it.
	wait_until has_ended "$holder"
	expect_held_requests_flushed
	comes_back "$resets"
}

# programs ERROR
programs() {
	local resets before
	resets=$(stat_of .counters.resets)
	before=$(profile)
	start_programs
	"$1"
	comes_back "$resets"
	programs_get_errors
	expect_equal "the profile" "$(profile)" "$before"
	carries_traffic
}

begin_faults
load_kernel_verbs
trap '[[ -e /tmp/stuck ]] || rmmod kernel_verbs' EXIT
trial kernel_users catastrophic
extra_trial programs catastrophic
# Tavor is a PCI-X card, which has no AER.
if [[ $model != tavor ]]; then
	extra_trial kernel_users aer_error
	trial programs aer_error
fi
end_faults
