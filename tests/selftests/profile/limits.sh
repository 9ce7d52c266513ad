#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What a profile grants can really be allocated, and no more; usage/ counts it, and the log says
# what to raise.
cd "$(dirname "$0")" || exit
. ./common.sh

# runs_out CARD KIND RESOURCE [EACH]: objects of this kind take EACH of the resource, until none
# is left. Leaves what `exhaust` said in `made` and `in_first_context`.
runs_out() {
	local device before usable in_use each=${4:-1} said
	device=$(device_at "$1")
	before=$(value_of "$1" "usage/$3")
	usable=$(<"$reports/$1/usable/log_$3")
	said=$(./exhaust "$device" "$2" "/sys/class/infiniband/$device/usage/$3")
	read -r made in_first_context in_use <<<"$said"
	expect_equal "the number made" "$made" $(((usable - before) / each))
	expect_equal "usage/$3 when full" "$in_use" $((before + made * each))
	expect_equal "usage/$3 afterwards" "$(value_of "$1" "usage/$3")" "$before"
	dmesg | grep "$1: out of .*; raise log_$3$"
}

max_qp_can_exist() {
	runs_out "$1" qp num_qp
	expect_in "$(advertised "$(device_at "$1")")"$'\n' "max_qp $made"$'\n'
	# Two records for each QP, in at most 2^14 bytes.
	[[ $(<"$reports/$1/family") != arbel ]] || ((in_first_context < made)) ||
		fail "doorbell records did not limit the first context"
}

pinned_memory_is_counted() {
	local pinned mapped
	pinned=$(value_of "$1" profile/pinned_bytes)
	mapped=$(vhcactl --card "$(card_of "$(device_at "$1")")" stats |
		jq '.[0] | .firmware_mapped_bytes + .icm_aux_mapped_bytes + .icm_mapped_bytes')
	# The rest is event queues, mailboxes and the management queues.
	((pinned > mapped && pinned < mapped + (8 << 20))) || fail "pinned_bytes is $pinned, with $mapped mapped"
}

begin_in_guest
reload log_num_qp=11 log_num_cq=8 log_num_srq=7 log_uarc_size=14
for card in "${cards[@]}"; do
	check "$card has max_qp QPs, and no more" max_qp_can_exist "$card"
	check "$card runs out of CQs" runs_out "$card" cq num_cq
	check "$card runs out of SRQs" runs_out "$card" srq num_srq
	check "$card counts its pinned memory" pinned_memory_is_counted "$card"
done

reload log_num_cq=8 log_num_mpt=8 log_num_mcg=6 log_num_uar=4
for card in "${cards[@]}"; do
	check "$card runs out of memory keys" runs_out "$card" region num_mpt
	check "$card runs out of multicast groups" runs_out "$card" group num_mcg
	check "$card runs out of contexts" runs_out "$card" context num_uar
done

reload log_num_cq=8 log_num_mtt=9 log_mtts_per_seg=3
for card in "${cards[@]}"; do
	check "$card runs out of translation segments" runs_out "$card" region num_mtt
	check "$card takes two segments for nine pages" runs_out "$card" long-region num_mtt 2
done
finish
