#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The example programs of the RDMA connection manager.
cd "$(dirname "$0")" || exit
. ./peer.sh

# converse TOOL ITS_PORT SERVER_OPTIONS CLIENT_OPTIONS COMMON_OPTION...
converse() {
	local tool=$1 port=$2 for_server for_client
	read -ra for_server <<<"$3"
	read -ra for_client <<<"$4"
	shift 4
	serve "$tool" "${for_server[@]}" "$@"
	on_server wait_until is_listening "$port"
	timeout "$patience" "$tool" "${for_client[@]}" "$@"
	server_succeeds
}

# The receiver ends once it has all its messages, and the sender cannot know when it has joined.
multicast() {
	local options=(-m 239.1.2.4 -C 10 -S 1000)
	serve mckey "${options[@]}" -b "$server_ip"
	while kill -0 "$served" 2>/dev/null; do
		timeout "$patience" mckey "${options[@]}" -b "$client_ip" -s
	done
	server_succeeds
}

begin_with_ipoib
check "rping, validated" converse rping 7174 "-s" "-c -a $server_ip" -C 10 -S 60000 -V
check "ucmatose" converse ucmatose 7471 "" "-s $server_ip" -c 4 -C 10 -S 5000
check "udaddy" converse udaddy 7174 "" "-s $server_ip" -C 10 -S 1000
check "mckey" multicast
finish
