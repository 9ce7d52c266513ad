# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # The caller sets server_ip.
#
# An NFS server and an NVMe-oF target, for the workloads and the benchmark.

start_server() {
	modprobe --all nfsd rpcrdma
	mkdir -p /tmp/{export,pipes,clients}
	mount -t tmpfs export /tmp/export
	mount -t nfsd nfsd /proc/fs/nfsd
	exportfs -i -o rw,fsid=0,insecure,no_root_squash,no_subtree_check '*:/tmp/export'
	# It knows of no earlier clients, which spares us the grace period.
	mount -t rpc_pipefs pipes /tmp/pipes
	nfsdcld --pipefsdir /tmp/pipes --storagedir /tmp/clients
	rpc.mountd --no-nfs-version 3
	rpc.nfsd --no-nfs-version 3 --rdma=20049 --grace-time 10 2
}

stop_server() {
	rpc.nfsd 0
	exportfs -ua
	umount /tmp/export
}

start_target() {
	modprobe brd rd_nr=1 rd_size=131072
	modprobe nvmet-rdma
	mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
	cd /sys/kernel/config/nvmet || return
	mkdir -p "subsystems/$1/namespaces/1" ports/1
	echo 1 >"subsystems/$1/attr_allow_any_host"
	echo /dev/ram0 >"subsystems/$1/namespaces/1/device_path"
	echo 1 >"subsystems/$1/namespaces/1/enable"
	echo rdma >ports/1/addr_trtype
	echo ipv4 >ports/1/addr_adrfam
	echo "$server_ip" >ports/1/addr_traddr
	echo 4420 >ports/1/addr_trsvcid
	ln -s "$PWD/subsystems/$1" ports/1/subsystems/
}

stop_target() {
	cd /sys/kernel/config/nvmet || return
	rm "ports/1/subsystems/$1"
	rmdir ports/1 "subsystems/$1/namespaces/1" "subsystems/$1"
}
