# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Those who are using the victim when it goes. Source it after victim.sh.
# shellcheck disable=SC2154 # victim.sh sets them.

# Within a case: returns once a program holds QPs and mappings, and another keeps the card busy.
start_programs() {
	local line
	coproc ../lifecycle/holder "$end"
	program=$COPROC_PID
	exec 3<&"${COPROC[0]}"
	read -r -t "$patience" line <&3
	expect_equal "the holder's first line" "$line" ready
	./random_verbs "$device" 1 "$((10 * patience))" &
	load=$!
	sleep 0.5
}

# The program has been told, and gets errors. The load has met no wrong byte.
programs_get_errors() {
	kill "$load"
	kill -USR1 "$program"
	cat <&3
	wait "$program" || fail "the program was not told, or got no errors"
}
