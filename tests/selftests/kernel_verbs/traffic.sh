#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: traffic.sh [GROUP...]
# Checked traffic, errors, events and rings, from the last card to the first. $CASES is a pattern
# for the names of the cases to run, and $MESSAGES the least that each odd depth carries.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh
. ./module.sh

is_caught() {
	vhcactl --card "$(card_of "${2%:*}")" fault corrupt
	! kernel_case "$@" || fail "it passed"
	grep 'memory differs' "$verbs/report"
}

(($#)) || set -- payload flags registration errors events rings corruption
begin
find_ends
load_kernel_verbs
for name in $(cases_of "$@"); do
	# shellcheck disable=SC2053 # It is a pattern.
	[[ $name != ${CASES:-*} ]] || check_case "$name" "${ends[-1]}" "${ends[0]}" "${MESSAGES:-}"
done
if in_vm && [[ $* == *corruption* && -z ${CASES:-} ]]; then
	for name in rc_send ud_send rc_write odd_depths; do
		check "a corrupt byte fails $name" is_caught "$name" "${ends[-1]}" "${ends[0]}"
	done
fi
finish
