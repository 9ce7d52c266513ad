#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The profile in force is what rthcactl plans for the same words, and what the card was given.
cd "$(dirname "$0")" || exit
. ./common.sh

is_as_planned() {
	agrees "$1" "$(rthcactl profile plan --json --device "$1" "$(cat "$reports/$1"/asked/*)")"
}

other_plan_differs() {
	local differences
	differences=$(agrees "$1" "$(rthcactl profile plan --json --device "$1" log_num_mpt=7)" 2>&1) &&
		fail "no difference was found"
	expect_in "$differences" "profile/ is"
	! in_vm || expect_in "$differences" "the base of"
}

is_shown() {
	local shown name
	shown=$(rthcactl profile show "$(device_at "$1")" | tr -s ' ')
	for name in num_qp num_mtt num_uar; do
		grep -qE "^$name \S+ \S+ $(value_of "$1" "profile/$name") \S+ [0-9]+ " <<<"$shown" ||
			fail "$name is wrong in: $shown"
	done
	expect_in "$shown" "Registerable memory: "
}

is_read_only() {
	local device name
	device=/sys/class/infiniband/$(device_at "$1")
	expect_equal "what is not read-only" \
		"$(find /sys/module/rthca/parameters "$reports" "$device"/{profile,usage} -type f ! -perm 444)" ""
	for name in hw_rev hca_type board_id; do
		[[ -n $(value_of "$1" $name) ]] || fail "$name is empty"
	done
}

[[ -d $driver ]] || skip_all "needs rthca"
command -v rthcactl jq >/dev/null || skip_all "needs rthcactl and jq"
begin
for card in "$driver"/*:*; do
	card=${card##*/}
	check "$card is as planned" is_as_planned "$card"
	check "$card is shown as it is" is_shown "$card"
	check "$card has read-only files" is_read_only "$card"
done
check "another plan is seen to differ" other_plan_differs "$card"
finish
