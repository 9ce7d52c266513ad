#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Storage clients reconnect after a fatal error at either end, and no acknowledged write is lost.
cd "$(dirname "$0")" || exit
. ./victim.sh

. ../workloads/peer.sh
. ../workloads/servers.sh

nqn=nqn.2000-01.test.rthca:faults
block=$((64 << 10))
blocks=24

has_interface() {
	(netdev_of "$1") &>/dev/null
}

# A recovered card is a new device, whose interface a real machine's network manager would set up.
set_up_again() {
	wait_until has_interface "$1"
	configure_ipoib "$@"
}

has_restarted() {
	sleep 1
	[[ $(vhcactl "$@" stats | jq -c '.[0] | [.dead, .ports[0].state]') == '[false,"Active"]' ]]
}

# strike client|server
strike() {
	local which=(--card "$card")
	[[ $1 == client ]] || which=(--node 2)
	vhcactl "${which[@]}" fault catastrophic
	wait_until has_restarted "${which[@]}"
	if [[ $1 == client ]]; then
		set_up_again "$end" "$client_ip"
	else
		on_server set_up_again "$server" "$server_ip"
	fi
}

# write_blocks FILE: one at a time, and counts in /tmp/acknowledged those that were.
write_blocks() {
	local index
	for ((index = 0; index < blocks; index++)); do
		dd if=/tmp/pattern of="$1" bs="$block" skip="$index" seek="$index" count=1 \
			oflag=direct conv=notrunc,nocreat,fsync status=none
		echo $((index + 1)) >/tmp/acknowledged.new
		mv /tmp/acknowledged.new /tmp/acknowledged
	done
}

has_acknowledged() {
	(($(</tmp/acknowledged) >= $1))
}

# write_through FAILING_END FILE
write_through() {
	head -c $((blocks * block)) /dev/urandom >/tmp/pattern
	echo 0 >/tmp/acknowledged
	write_blocks "$2" &
	wait_until has_acknowledged 4
	strike "$1"
	note "$(</tmp/acknowledged) of $blocks writes were acknowledged when the card was back"
}

# server_has FILE
server_has() {
	expect_equal "the server's checksum" \
		"$(on 2 "head -c $((blocks * block)) $1 | cksum")" "$(cksum </tmp/pattern)"
}

connect() {
	nvme connect --transport rdma --traddr "$server_ip" --trsvcid 4420 --nqn "$nqn" \
		--keep-alive-tmo 10 --reconnect-delay 1 --nr-io-queues 1 --queue-size 16
	wait_until find_disk
}

find_disk() {
	local disks=(/dev/nvme*n1)
	disk=${disks[0]:-}
	[[ -b $disk ]]
}

# A listener on one address would go with its device.
start_target_on_any_address() {
	server_ip=0.0.0.0 start_target "$1"
}

nvme_survives() {
	local disk
	modprobe nvme-rdma
	defer on_server stop_target "$nqn"
	on_server start_target_on_any_address "$nqn"
	defer nvme disconnect --nqn "$nqn"
	connect
	write_through "$1" "$disk"
	wait_until has_acknowledged "$blocks"
	server_has /dev/ram0
}

nfs_survives() {
	# The client holds a dead device until its request to disconnect has timed out, after 100 s.
	local patience=$((3 * patience))
	defer on_server stop_server
	on_server start_server
	mkdir -p /tmp/nfs
	defer umount --force --lazy /tmp/nfs
	mount -t nfs4 -o proto=rdma,port=20049,timeo=50 "$server_ip:/" /tmp/nfs
	: >/tmp/nfs/file
	write_through "$1" /tmp/nfs/file
	wait_until has_acknowledged "$blocks"
	server_has /tmp/export/file
}

((${VM_NODES:-1} > 1)) || skip_all "needs two nodes"
begin_faults
server=$(on_server first_end)
on_server configure_ipoib "$server" "$server_ip" &
configure_ipoib "$end" "$client_ip"
(reaches "$server_ip") || ktap_exit_fail_msg "IPoIB does not reach the server"
trial nvme_survives client
extra_trial nfs_survives client
# From here on it is the server's card and driver that are judged.
model=$(vhcactl --node 2 stats | jq --raw-output '.[0].model')
driver=$(on_server driver_of "${server%:*}")
extra_trial nvme_survives server
extra_trial nfs_survives server
end_faults
