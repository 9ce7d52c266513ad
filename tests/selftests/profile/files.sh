#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Profile files, and probes that fail. It needs one card of each family.
cd "$(dirname "$0")" || exit
. ./common.sh

strongest_file_wins() {
	expect_profile "$arbel" num_qp=4096 num_cq=2048 num_mpt=16384
	expect_profile "$hermon" num_qp=16384 num_cq=16384 num_mpt=16384
	expect_logged "$arbel: rthca/$arbel.conf: num_qp=4000 is rounded up"
}

show_tells_where() {
	local shown
	shown=$(rthcactl profile show "$arbel" | tr -s ' ')
	expect_in "$shown" "num_qp num_qp=4000 rthca/$arbel.conf 4096 asked"
	expect_in "$shown" "num_cq log_num_cq=11 rthca/arbel.conf 2048 asked"
	expect_in "$shown" "num_mpt log_num_mpt=14 parameter 16384 asked"
	expect_in "$shown" "num_udav log_num_udav=9 rthca/arbel.conf - ignored"
}

# has_failed CARD TEXT...: the log and rthcactl both give the cause.
has_failed() {
	local shown text
	[[ ! -e $driver/$1 ]] || fail "$1 is bound"
	! shown=$(rthcactl profile show) || fail "rthcactl's exit status is 0"
	for text in "${@:2}"; do
		expect_in "$(grep "$1" <<<"$shown")" "$text"
		expect_in "$(dmesg | grep "$1")" "$text"
	done
}

automatic_values_give_way() {
	expect_profile "$tavor" num_qp=262144
	expect_equal "what decided num_mtt" "$(<"$reports/$tavor/decided_by/log_num_mtt")" space
}

all_recover() {
	rm "$files"/*.conf
	vhcactl --card 1 fault clear
	rebind "$arbel" "$hermon"
	rthcactl profile show
	expect_profile "$arbel" num_qp=16384
}

begin_in_guest
tavor=${cards[0]} arbel=${cards[1]} hermon=${cards[2]}
echo "log_num_qp=20 log_num_cq=0" >"$files/tavor.conf"
printf '\xef\xbb\xbf# Saved on Windows\r\nlog_num_qp=13 log_num_cq=11\r\nlog_num_udav=9 # not here\r\n' >"$files/arbel.conf"
printf 'num_qp=4000' >"$files/$arbel.conf"
: >"$files/hermon.conf"
reload log_num_qp=14 log_num_cq=14 log_num_mpt=14
check "a profile that cannot fit fails, with the sizes" has_failed "$tavor" \
	"of on-card memory, and there is" "QPC 256 MiB" "log_num_qp=18 would fit"
check "the address beats the family, which beats the parameter" strongest_file_wins
check "profile show tells where each value came from" show_tells_where

echo "log_num_qp=18" >"$files/tavor.conf"
printf 'log_num_qp=12\n\nlog_num_qps=12\n' >"$files/$arbel.conf"
printf '%65537s' '' >"$files/hermon.conf"
rebind "${cards[@]}"
check "automatic values give way to explicit ones" automatic_values_give_way
check "a bad file fails, with the line" has_failed "$arbel" "rthca/$arbel.conf: line 3: there is no setting 'log_num_qps'"
check "a file over 64 KiB fails" has_failed "$hermon" "rthca/hermon.conf: the file is over 64 KiB"

rm "$files/$arbel.conf"
# One reserved UAR, 32 MiB of them, and pages of 4 KiB.
vhcactl --card 1 fault bad-reply QUERY_DEV_CAP 1005000c 48
rebind "$arbel"
check "a BAR that is too small is named" has_failed "$arbel" "BAR 2 is 8 MiB, but the firmware says that it is 32 MiB"
check "failed cards come back once the cause is gone" all_recover
finish
