#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# A CQ that overruns, and events about queues that are being destroyed.
cd "$(dirname "$0")" || exit
. ./victim.sh

cq_overrun() {
	./careless "cq_overrun * to $end"
}

events_race_with_destroy() {
	local events
	events=$(stat_of '.counters | .events - .commands_total')
	fault racing-events
	./lifetime "$device" rounds "$1"
	(($(stat_of '.counters | .events - .commands_total') >= events + 4 * $1)) || fail "no events came"
	carries_traffic
}

begin_faults
trial cq_overrun
extra_trial events_race_with_destroy $((${#THOROUGH} ? 100 : 5))
end_faults
