#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Two Arbels, the second with a BAR 2 of 1 MiB, loaded with log_num_qp=14 log_num_uar=11.
cd "$(dirname "$0")" || exit
. ./common.sh

small_bar_limits_uars() {
	expect_profile "${cards[0]}" num_qp=16384 num_uar=2048
	expect_profile "${cards[1]}" num_qp=16384 num_uar=256
	expect_logged "${cards[1]}: log_num_uar=11 needs 8 MiB of BAR 2, which is 1 MiB; using 8"
}

has_sent_more_than() {
	(($(counter_of mthca0 bytes_sent) > $1))
}

one_is_changed_under_traffic() {
	local traffic resets
	resets=$(counter_of mthca0 commands.INIT_HCA)
	defer rm -f /run/stop "$files/${cards[1]}.conf"
	until [[ -e /run/stop ]]; do
		../traffic/payload 'rc_send mthca0:1*mthca0:1' | grep '^ok 1 '
	done &
	traffic=$!
	wait_until has_sent_more_than $(($(counter_of mthca0 bytes_sent) + 100000))

	echo "log_num_qp=12 log_num_mpt=13" >"$files/${cards[1]}.conf"
	rebind "${cards[1]}"
	touch /run/stop
	wait "$traffic"
	expect_profile "${cards[0]}" num_qp=16384 num_mpt=131072
	expect_profile "${cards[1]}" num_qp=4096 num_mpt=8192
	expect_equal "the first card's INIT_HCAs" "$(counter_of mthca0 commands.INIT_HCA)" "$resets"
}

they_talk() {
	fabric-up --wait
	../traffic/payload 'rc_send mthca0*mthca1*'
}

begin_in_guest
check "a small BAR 2 limits the UARs, and says so" small_bar_limits_uars
check "one card gets a new profile while the other carries traffic" one_is_changed_under_traffic
check "cards with different profiles talk" they_talk
finish
