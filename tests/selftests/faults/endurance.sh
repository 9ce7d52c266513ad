#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The long runs: $ROUNDS of create and destroy, and $MINUTES of random verbs mixed with faults.
cd "$(dirname "$0")" || exit
. ./victim.sh

rounds_of_create_and_destroy() {
	local before
	before=$(holdings)
	./lifetime "$device" rounds "$1"
	is_given_back "$before"
	unbind
	is_let_go
}

one_fault() {
	case $((RANDOM % 10)) in
	0) fault catastrophic ;;
	1) unbind && bind ;;
	2) fault link-down 1 && sleep 1 && fault link-up 1 ;;
	3) fault junk-events 20 "$RANDOM" ;;
	4) fault racing-events && sleep 2 ;;
	5) fault hang-command any $((RANDOM % 50)) && sleep 1 && fault answer ;;
	6) fault zero-events ;;
	*) fault fail-command any $((RANDOM % 50)) ;;
	esac
}

is_well() {
	[[ $(stat_of '[.dead, .bus_master, .hanging_commands]') == '[false,true,0]' ]] && is_back
}

random_verbs_with_faults() {
	local before load faults=0
	before=$(holdings)
	RANDOM=${SEED:-1}
	./random_verbs "$device" "${SEED:-1}" $((60 * $1)) >/tmp/random &
	load=$!
	while sleep 5 && [[ -d /proc/$load ]]; do
		one_fault
		((++faults))
		sleep 2
		fault clear
		fault answer
		wait_until is_well
	done
	wait "$load" || fail "$(tail -n 3 /tmp/random)"
	note "$(tail -n 1 /tmp/random), $faults faults, $(stat_of .counters.resets) resets"
	is_given_back "$before"
	carries_traffic
	unbind
	is_let_go
}

begin_faults
trial rounds_of_create_and_destroy "${ROUNDS:-1000}"
trial random_verbs_with_faults "${MINUTES:-30}"
end_faults
