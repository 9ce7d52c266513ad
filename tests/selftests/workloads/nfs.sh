#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# NFS over RDMA: a mount, and a file each way.
cd "$(dirname "$0")" || exit
. ./peer.sh
. ./servers.sh

size=${FILE_MIB:-100}M

mounts() {
	on_server start_server
	mkdir -p /tmp/nfs
	timeout "$patience" mount -t nfs4 -o proto=rdma,port=20049,retry=0 "$server_ip:/" /tmp/nfs
	grep ' /tmp/nfs .*proto=rdma' /proc/mounts
}

# fill FILE SIZE: prints the checksum of what it wrote.
fill() {
	head -c "$2" /dev/urandom | tee "$1" | cksum
	sync "$1"
}

writes() {
	local written
	mountpoint /tmp/nfs
	written=$(fill /tmp/nfs/up "$size")
	expect_equal "the server's checksum" "$(on 2 'cksum </tmp/export/up')" "$written"
}

reads() {
	local written
	written=$(on_server fill /tmp/export/down "$size")
	expect_equal "the client's checksum" "$(cksum </tmp/nfs/down)" "$written"
}

begin_with_ipoib
skip_without_fast_registration
check "mount" mounts
check "write $size" writes
check "read $size" reads
umount /tmp/nfs
on_server stop_server
finish
