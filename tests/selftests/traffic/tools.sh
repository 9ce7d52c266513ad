#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The stock programs of rdma-core and perftest, between cards and in loopback.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

devinfo() {
	local report
	report=$(ibv_devinfo -v -d "${1%:*}" -i "${1#*:}")
	echo "$report"
	grep -q 'state:.*PORT_ACTIVE' <<<"$report"
	grep -q "fw_ver:\s*$(<"/sys/class/infiniband/${1%:*}/fw_ver")$" <<<"$report"
	grep -q "board_id:\s*$(<"/sys/class/infiniband/${1%:*}/board_id")$" <<<"$report"
}

status() {
	local report
	report=$(ibstat "${1%:*}" "${1#*:}")
	echo "$report"
	grep -q 'State: Active' <<<"$report"
	grep -q 'Physical state: LinkUp' <<<"$report"
	grep -q 'Base lid: [1-9]' <<<"$report"
	grep -q 'SM lid: [1-9]' <<<"$report"
}

exchanges() {
	local transport tool sizes
	for transport in rc uc ud srq; do
		tool=ibv_${transport}_pingpong
		# More round trips than receives, so that the queue is refilled.
		sizes=(--iters 24 --rx-depth 8)
		[[ $transport != srq ]] || sizes+=(--num-qp 3)
		check "$tool polling $2 to $1" pingpong "$tool" "$@" "${sizes[@]}"
		check "$tool events $2 to $1" pingpong "$tool" "$@" "${sizes[@]}" --events
	done
	for tool in ib_write_bw ib_read_bw ib_atomic_lat; do
		check "$tool $2 to $1" pingpong "$tool" "$@" --iters 20 --CPU-freq
	done
}

begin
find_ends
for end in "${ends[@]}"; do
	check "ibv_devinfo $end" devinfo "$end"
	check "ibstat $end" status "$end"
done
for_each_pair exchanges
finish
