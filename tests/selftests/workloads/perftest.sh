#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# perftest's send, write, read and atomic tests. With ALL_SIZES, each power of two up to 8 MiB.
cd "$(dirname "$0")" || exit
. ./peer.sh

measure() {
	local tool=$1 port=$((18000 + RANDOM % 10000))
	shift
	set -- --port "$port" --iters 5 --CPU-freq "$@"
	serve "$tool" -d "${server%:*}" -i "${server#*:}" "$@"
	on_server wait_until listens_on "$port"
	timeout "$((4 * patience))" "$tool" -d "${client%:*}" -i "${client#*:}" "$@" "$server_ip"
	server_succeeds
}

begin_with_ipoib
for operation in send write read; do
	if [[ -n ${ALL_SIZES:-} ]]; then
		check "ib_${operation}_bw, 2 bytes to 8 MiB" measure "ib_${operation}_bw" --all
	else
		check "ib_${operation}_bw, 8 MiB" measure "ib_${operation}_bw" --size $((8 << 20))
	fi
	check "ib_${operation}_lat, 1 byte" measure "ib_${operation}_lat" --size 1
done
check "ib_atomic_bw, fetch and add" measure ib_atomic_bw --atomic_type FETCH_AND_ADD
check "ib_atomic_lat, compare and swap" measure ib_atomic_lat --atomic_type CMP_AND_SWAP
finish
