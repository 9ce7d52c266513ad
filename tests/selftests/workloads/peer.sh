# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Shared by the workloads. This node is the client, and node 2 is the server.

. ../lib/lib.sh

client_ip=192.0.2.1
server_ip=192.0.2.2

# on_server FUNCTION ARGUMENT...: runs a function of this test there, until its first failure.
on_server() {
	on 2 "set -e -o pipefail; shopt -s nullglob; $(declare -p patience server_ip); $(declare -f); ${*@Q}"
}

first_end() {
	find_ends
	echo "${ends[0]}"
}

# attribute_of END NAME
attribute_of() {
	cat "/sys/class/infiniband/${1%:*}/ports/${1#*:}/$2"
}

begin_workload() {
	((${VM_NODES:-1} > 1)) || skip_all "needs two nodes"
	begin
	find_ends
	client=${ends[0]}
	server=$(on_server first_end)
}

configure_ipoib() {
	local netdev
	modprobe ib_ipoib
	netdev=$(netdev_of "$1")
	ip address replace "$2/24" dev "$netdev"
	ip link set "$netdev" up
}

reaches() {
	wait_until ping -q -c 1 -W 0.3 "$1" >/dev/null
}

# The RDMA connection manager finds its peers through IPoIB.
begin_with_ipoib() {
	begin_workload
	! ping -q -c 1 -W 1 "$server_ip" &>/dev/null || return 0
	on_server configure_ipoib "$server" "$server_ip" &
	configure_ipoib "$client" "$client_ip"
	(reaches "$server_ip") || ktap_exit_fail_msg "IPoIB does not reach the server"
}

has_fast_registration() {
	[[ $(ibv_devinfo -v -d "${1%:*}") == *MEM_MGT_EXTENSIONS* ]]
}

# Storage and MPI clients register memory on every request.
skip_without_fast_registration() {
	has_fast_registration "$client" ||
		skip_all "${client%:*} lacks the memory management extensions (fast registration)"
}

# serve COMMAND...: starts it on the server for the length of the case.
serve() {
	on 2 timeout "$((4 * patience))" "$@" &
	served=$!
}

server_succeeds() {
	wait "$served"
}

is_listening() {
	[[ $(rdma resource show cm_id) == *"LISTEN"*":$1 "* ]]
}

# Writes and verifies a block device, in large and small requests.
verify_disk() {
	fio --name=verify --filename="$1" --direct=1 --ioengine=libaio --iodepth=8 --rw=randwrite \
		--bsrange=4k-512k --size="${DISK_MIB:-16}M" --verify=crc32c --verify_fatal=1 \
		--verify_state_save=0 --randseed=1 --clocksource=clock_gettime
}
