#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Processes that are killed, or that ask for what is not theirs. None has any privilege.
cd "$(dirname "$0")" || exit
. ./victim.sh

nobody() {
	setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

# gives_all_back COMMAND...: nor does it make the driver give the card up.
gives_all_back() {
	local before resets
	before=$(holdings)
	resets=$(stat_of .counters.resets)
	"$@"
	is_given_back "$before"
	expect_equal "the number of resets" "$(stat_of .counters.resets)" "$resets"
}

killed_after_each_verb() {
	gives_all_back nobody ./lifetime "$device" killed
}

kill_at_random() {
	local round
	RANDOM=1
	for ((round = 0; round < $1; round++)); do
		timeout -s KILL "0.$((200 + RANDOM % 800))" setpriv --reuid 65534 \
			./random_verbs "$device" "$round" "$patience" || (($? == 137))
	done
}

killed_at_random() {
	gives_all_back kill_at_random "$1"
}

be_careless() {
	nobody ./careless "$1 * to $end" >/tmp/careless || fail "$(grep -m 1 '^# ' /tmp/careless)"
}

careless() {
	gives_all_back be_careless "$1"
}

foreign_rings() { careless foreign_rings; }
doorbell_records() { careless doorbell_records; }
foreign_keys() { careless foreign_keys; }
mappings() { careless mappings; }
numbers_out_of_range() { careless numbers_out_of_range; }

foreign_doorbell() {
	vhcactl expect "its doorbell was rung in UAR"
	careless foreign_doorbell
}

fuzzed() {
	excuse_complaints
	gives_all_back within "$(($1 + patience))" nobody ./random_verbs "$device" "${SEED:-1}" "$1" fuzz >/tmp/fuzzed
	note "$(tail -n 1 /tmp/fuzzed)"
	carries_traffic
}

begin_faults
chmod 666 /dev/infiniband/uverbs*
trial killed_after_each_verb
extra_trial killed_at_random $((${#THOROUGH} ? 40 : 2))
extra_trial foreign_keys
extra_trial foreign_doorbell
extra_trial numbers_out_of_range
extra_trial mappings
trial foreign_rings
extra_trial doorbell_records
extra_trial fuzzed "${FUZZ_SECONDS:-3}"
end_faults
