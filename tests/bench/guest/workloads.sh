# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # `run` and lib.sh set the rest.
#
# Real consumers, with both their ends on the one card.

mebibytes=4
near=192.0.2.1
far=192.0.2.2
server_ip=$near

# shellcheck source=tests/selftests/workloads/servers.sh
. "$VM_CHECKOUT/tests/selftests/workloads/servers.sh"

# metered LABEL COMMAND...
metered() {
	in_kernel begin "workload/$1"
	"${@:2}"
	in_kernel end "$mebibytes"
}

# The second port's interface gets a namespace of its own, or the kernel would take a short cut.
start_ipoib() {
	local netdev
	fabric-up
	modprobe ib_ipoib
	ip netns add far
	netdev=$(netdev_of "${ends[-1]}")
	ip link set "$netdev" netns far
	ip -n far address add "$far/24" dev "$netdev"
	ip -n far link set "$netdev" up
	netdev=$(netdev_of "${ends[0]}")
	ip address add "$near/24" dev "$netdev"
	ip link set "$netdev" up
	wait_until ping -q -c 1 -W 0.3 "$far" >/dev/null
}

send_over_tcp() {
	ip netns exec far socat -u OPEN:/tmp/data "TCP:$near:5000"
	wait "$listener"
}

over_ipoib() {
	socat -u TCP-LISTEN:5000 CREATE:/tmp/copy &
	listener=$!
	wait_until listens_on 5000
	metered IPoIB send_over_tcp
	cmp /tmp/data /tmp/copy
}

# there_and_back FILE: half of the data goes each way.
there_and_back() {
	local blocks=$((mebibytes * 1024 / 16 / 2))
	dd status=none if=/tmp/data of="$1" bs=16K count="$blocks" oflag=direct
	dd status=none if="$1" of=/tmp/copy bs=16K count="$blocks" iflag=direct
}

# over_storage LABEL FILE
over_storage() {
	metered "$1" there_and_back "$2"
	cmp --bytes $((mebibytes << 19)) /tmp/data /tmp/copy
}

over_nfs() {
	start_server
	mkdir /tmp/nfs
	mount -t nfs4 -o proto=rdma,port=20049 "$near:/" /tmp/nfs
	over_storage NFS /tmp/nfs/file
	umount /tmp/nfs
	stop_server
}

over_nvme() {
	local name=nqn.2000-01.test.rthca:disk
	modprobe nvme-rdma
	start_target "$name"
	nvme connect --transport rdma --traddr "$near" --trsvcid 4420 --nqn "$name" \
		--keep-alive-tmo "$patience" >/dev/null
	wait_until test -b /dev/nvme0n1
	over_storage NVMe-oF /dev/nvme0n1
	nvme disconnect --nqn "$name" >/dev/null
	stop_target "$name"
}

step_workloads() {
	head -c "${mebibytes}M" /dev/urandom >/tmp/data
	start_ipoib
	over_ipoib
	# Both clients need fast registration.
	if [[ ${ends[0]} == mlx4* ]]; then
		(over_nfs)
		(over_nvme)
	fi
	rmmod ib_ipoib
	fabric-up --stop
}
