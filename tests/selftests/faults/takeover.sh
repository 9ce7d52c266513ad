#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Cards that are not ready to be taken over. vhca itself complains of a BAR access just after a reset.
cd "$(dirname "$0")" || exit
. ./victim.sh

left_running() {
	local resets
	unbind
	resets=$(stat_of .counters.resets)
	fault left-running
	setpci -s "$address" COMMAND=4:4
	bind
	(($(stat_of .counters.resets) > resets)) || fail "the card was not reset"
	carries_traffic
}

# cannot_be_had FAULT MESSAGE
cannot_be_had() {
	unbind
	fault "$1"
	probe_fails
	logged "$2"
}

busy_bit_is_stuck() {
	cannot_be_had stuck-busy 'SYS_EN|QUERY_FW|busy'
}

semaphore_is_held() {
	cannot_be_had semaphore-held semaphore
}

owned_elsewhere() {
	cannot_be_had owned-elsewhere 'ownership|Multiple PFs'
}

begin_faults
extra_trial left_running
trial busy_bit_is_stuck
if [[ $device == mlx4* ]]; then
	extra_trial owned_elsewhere
	extra_trial semaphore_is_held
fi
end_faults
