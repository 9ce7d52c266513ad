#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Proves that the payload test can fail: one byte that is corrupted on the wire must be found.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

is_caught() {
	local report
	vhcactl --card "$(card_of "${ends[0]%:*}")" fault corrupt
	! report=$(./payload "$1 ${ends[0]} to ${ends[0]}") || fail "it passed: $report"
	echo "$report"
	grep -q 'memory differs at byte' <<<"$report"
}

in_vm || skip_all "needs the virtual HCA"
begin
find_ends
for case in rc_send uc_write ud_send rc_srq rc_read multicast; do
	check "a corrupt byte fails $case" is_caught "$case"
done
finish
