#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Ping over IPoIB. Each end has a network namespace of its own, or the kernel would take a short cut.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

count=5
size=9000

# add_end NAMESPACE END ADDRESS. A child interface leaves the port's own as it is.
add_end() {
	ip netns add "$1"
	defer ip netns delete "$1"
	ip link add link "$(netdev_of "$2")" name "$1" type ipoib
	ip link set "$1" netns "$1"
	defer ip -n "$1" link delete "$1"
	ip -n "$1" -batch - <<-COMMANDS
		address add $3/24 dev $1
		link set $1 up
	COMMANDS
}

pings() {
	local sent=0 received=0 report
	add_end selftest0 "$1" 192.0.2.1
	add_end selftest1 "$2" 192.0.2.2
	wait_until ip netns exec selftest0 ping -q -c 1 -W 0.3 192.0.2.2

	if in_vm; then
		sent=$(counter_of "${1%:*}" bytes_sent)
		received=$(counter_of "${2%:*}" bytes_received)
	fi
	report=$(ip netns exec selftest0 ping -A -c "$count" -w "$patience" -s "$size" -p c0ffee 192.0.2.2)
	echo "$report"
	[[ $report != *wrong* && $report != *BAD* ]] || fail "a reply was corrupt"
	in_vm || return 0
	sent=$(($(counter_of "${1%:*}" bytes_sent) - sent))
	received=$(($(counter_of "${2%:*}" bytes_received) - received))
	((sent >= count * size && received >= count * size)) ||
		fail "the cards sent only $sent bytes and received $received"
}

ping_case() {
	check "ping $1 to $2" pings "$@"
}

begin
find_ends
modprobe ib_ipoib || skip_all "needs ib_ipoib"
for_each_pair ping_case
finish
