#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Firmware commands that fail, get no answer, or get it late.
cd "$(dirname "$0")" || exit
. ./victim.sh

# The log must name the command. Only ConnectX's names are used, and mlx4 gives numbers.
note_if_unnamed() {
	[[ $(dmesg) == *"$1"* ]] || echo "$1" >>/tmp/unnamed
}

# spoil_probe FAULT COMMAND SKIP: sets `site` to the command that was struck.
spoil_probe() {
	local bound=true
	dmesg --clear
	fault "$@"
	bind || bound=false
	site=$(stat_of '.struck_command // ""')
	fault answer
	fault clear
	# A driver may do without some commands.
	if $bound; then unbind; else note_if_unnamed "${site:?the probe failed by itself}"; fi
	is_let_go
}

probe_step() {
	spoil_probe "$kind-command" any "$1"
	# The stock drivers ask for each table entry in turn, which would take hours.
	[[ $driver != rthca || -z $site ]] || site=$1
}

# probe_commands fail|hang
probe_commands() {
	local kind=$1 site
	unbind
	if is_thorough && [[ $driver == rthca || $kind == fail ]]; then
		sweep probe_step
	else
		spoil_probe "$kind-command" SW2HW_CQ 0
		expect_equal "the command that was struck" "$site" SW2HW_CQ
	fi
	bind
	carries_traffic
}

# If the driver has given the card up, it has brought it back.
has_settled() {
	[[ $(dmesg) != *"stopping the card"* || $(dmesg) == *"has recovered"* ]] && is_back
}

spoil_verbs() {
	dmesg --clear
	fault "$@"
	try_verbs ./lifetime "$device"
	site=$(stat_of '.struck_command // ""')
	fault answer
	fault clear
	[[ -n $site ]] || ((status == 0)) || fail "it failed by itself: $failure"
	[[ -z $site ]] || note_if_unnamed "$site"
	wait_until has_settled
	is_given_back "$before"
}

verbs_step() {
	spoil_verbs "$kind-command" any "$1"
	site=${site:+$1}
}

# verb_commands fail|hang
verb_commands() {
	local kind=$1 before site status failure
	./lifetime "$device"
	before=$(holdings)
	if is_thorough && [[ $driver == rthca || $kind == fail ]]; then
		sweep verbs_step
	else
		spoil_verbs "$kind-command" INIT2RTR_QP 0
		expect_equal "the verb that failed" "${failure%:*}" advance
	fi
	carries_traffic
}

errors_name_the_command() {
	[[ ! -e /tmp/unnamed ]] || fail "the log does not name $(sort -u /tmp/unnamed | xargs)"
}

begin_faults
rm -f /tmp/unnamed
trial probe_commands fail
extra_trial verb_commands fail
extra_trial errors_name_the_command
extra_trial probe_commands hang
trial verb_commands hang
[[ $driver != rthca ]] || trial errors_name_the_command
end_faults
