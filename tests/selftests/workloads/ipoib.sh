#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# IPoIB in both modes, on a child P_Key interface, and with multicast.
cd "$(dirname "$0")" || exit
. ./peer.sh

# A TCP stream goes to the server and comes back.
echoes() {
	local port=$((18000 + RANDOM % 10000))
	reaches "$1"
	serve socat -t "$patience" -b 65536 "TCP-LISTEN:$port" EXEC:cat
	head -c "${STREAM_MIB:-2}M" /dev/urandom >/tmp/stream
	defer rm /tmp/stream /tmp/echo
	socat -t "$patience" -b 65536 STDIO "TCP:$1:$port,retry=1000,interval=0.1" \
		</tmp/stream >/tmp/echo
	cmp /tmp/stream /tmp/echo
	server_succeeds
}

# The kernel sets the largest MTU that the mode and the card allow.
set_mode() {
	local netdev
	netdev=$(netdev_of "$1")
	echo "$2" >"/sys/class/net/$netdev/mode"
	ip neighbour flush dev "$netdev"
}

set_modes() {
	set_mode "$client" "$@"
	on_server set_mode "$server" "$@"
}

connected_mode() {
	defer set_modes datagram
	set_modes connected
	reaches "$server_ip"
	# No datagram can be this long.
	wait_until ping -c 1 -W 1 -M 'do' -s 60000 "$server_ip"
	echoes "$server_ip"
}

add_child() {
	ip link add link "$(netdev_of "$1")" name child type ipoib pkey 0x8001
	ip address add "$2/24" dev child
	ip link set child up
}

child_interface() {
	defer ip link delete child
	defer on 2 ip link delete child
	add_child "$client" 198.51.100.1
	on_server add_child "$server" 198.51.100.2
	echoes 198.51.100.2
}

is_heard() {
	socat -u OPEN:/tmp/datagram "UDP-SENDTO:$1,ip-multicast-if=$client_ip"
	[[ -s /tmp/heard ]]
}

multicast() {
	local group=239.1.2.3 port=17999
	head -c 1900 /dev/urandom >/tmp/datagram
	defer rm /tmp/datagram /tmp/heard
	serve socat -u "UDP-RECVFROM:$port,ip-add-membership=$group:$server_ip" STDOUT >/tmp/heard
	wait_until is_heard "$group:$port"
	server_succeeds
	cmp /tmp/datagram /tmp/heard
}

begin_with_ipoib
check "datagram mode" echoes "$server_ip"
check "child P_Key interface" child_interface
check "multicast" multicast
check "connected mode" connected_mode
finish
