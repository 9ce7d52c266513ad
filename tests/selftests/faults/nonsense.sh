#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Firmware that talks nonsense: in its replies, its events and its completions.
cd "$(dirname "$0")" || exit
. ./victim.sh

# floods FAULT...
floods() {
	local lines resets
	resets=$(stat_of .counters.resets)
	fault "$@"
	carries_traffic
	./lifetime "$device"
	smpquery --Ca "${bystander%:*}" nodeinfo "$(<"/sys/class/infiniband/$device/ports/1/lid")"
	lines=$(dmesg | wc -l)
	((lines < 100)) || fail "it logged $lines lines"
	expect_equal "the number of resets" "$(stat_of .counters.resets)" "$resets"
}

junk_events() {
	floods junk-events 150 "$1"
}

junk_completions() {
	floods junk-completions 200 "$1"
}

zero_events() {
	floods zero-events
}

absurd_capabilities() {
	unbind
	excuse_complaints
	fault bad-reply QUERY_DEV_CAP "$1"
	probe_fails
	logged "$address"
}

# each_word_is_absurd COMMAND LAST_OFFSET. The driver may believe a lie, as long as it survives.
each_word_is_absurd() {
	local offset word refused=0 taken=0
	unbind
	excuse_complaints
	for ((offset = 0; offset <= $2; offset += 4)); do
		for word in 0 ffffffff; do
			echo "with $word at offset $offset"
			fault bad-reply "$1" "$word" "$(printf %x "$offset")"
			if bind; then ((++taken)) && unbind; else ((++refused)); fi
			fault clear
			is_let_go
		done
	done
	note "$refused refused, $taken taken"
}

begin_faults
for seed in 1 ${THOROUGH:+2 3}; do
	extra_trial junk_completions "$seed"
	trial junk_events "$seed"
done
extra_trial zero_events
extra_trial absurd_capabilities ffffffff
if is_thorough; then
	trial absurd_capabilities 0
	trial each_word_is_absurd QUERY_FW 0x4c
	trial each_word_is_absurd QUERY_DEV_CAP 0xa4
fi
end_faults
