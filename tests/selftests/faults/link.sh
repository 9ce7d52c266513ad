#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The link goes down and up, and the subnet manager restarts.
cd "$(dirname "$0")" || exit
. ./victim.sh

events=/tmp/events

watch_events() {
	ibv_asyncwatch -d "$device" >"$events" &
	wait_until grep -q 'async event FD' "$events"
}

hears() {
	wait_until grep -q "IBV_EVENT_$1 .*port ${end#*:}" "$events"
}

cable_is_pulled() {
	watch_events
	fault link-down "${end#*:}"
	defer fault link-up "${end#*:}"
	hears PORT_ERR
	expect_equal "the port's state" "$(<"/sys/class/infiniband/$device/ports/${end#*:}/state")" "1: DOWN"
	fault link-up "${end#*:}"
	hears PORT_ACTIVE
	carries_traffic
}

subnet_manager_restarts() {
	watch_events
	fabric-up
	hears CLIENT_REREGISTER
	! grep PORT_ERR "$events" || fail "the port went down"
	carries_traffic
}

begin_faults
trial cable_is_pulled
extra_trial subnet_manager_restarts
end_faults
