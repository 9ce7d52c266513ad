#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The subnet's diagnostic tools, with opensm on either node.
cd "$(dirname "$0")" || exit
. ./peer.sh

guid_of() {
	tr -d : <"/sys/class/infiniband/${1%:*}/node_guid"
}

# shows PATTERN... -- COMMAND...
shows() {
	local patterns=() pattern report
	while [[ $1 != -- ]]; do
		patterns+=("$1")
		shift
	done
	report=$("${@:2}")
	echo "$report"
	for pattern in "${patterns[@]}"; do
		grep -qi -- "$pattern" <<<"$report" || fail "'$pattern' is missing"
	done
}

received_packets() {
	perfquery "$server_lid" "${server#*:}" | sed -n 's/^PortRcvPkts:\.*//p'
}

pings_are_counted() {
	local before
	serve ibping --Server --Ca "${server%:*}" --Port "${server#*:}"
	wait_until is_answered
	before=$(received_packets)
	shows ' 20 received' -- answers 20
	(($(received_packets) >= before + 20)) || fail "PortRcvPkts went from $before to $(received_packets)"
}

answers() {
	ibping --flood --count "$1" --timeout 2000 --Lid "$server_lid"
}

is_answered() {
	[[ $(answers 1) == *' 1 received'* ]]
}

is_managed_by() {
	(($(attribute_of "$client" sm_lid) == $1 && $(on_server attribute_of "$server" sm_lid) == $1))
}

move_manager() {
	on "$1" fabric-up --stop
	on "$2" fabric-up
	(wait_until is_managed_by "$3") || fail "$(on "$2" tail -n 40 /run/opensm.{out,log})"
	wait_until sh -c 'sminfo | grep SMINFO_MASTER && saquery -c'
}

tools() {
	check "ibnetdiscover, $1" shows "${guids[@]}" Switch -- ibnetdiscover
	check "iblinkinfo, $1" shows "Active/ *LinkUp)==> *$server_lid " -- iblinkinfo
	check "saquery, $1" shows "${guids[@]}" -- saquery NodeRecord
	check "ibping and perfquery, $1" pings_are_counted
}

begin_workload
guids=("$(guid_of "$client")" "$(on_server guid_of "$server")")
client_lid=$(($(attribute_of "$client" lid)))
server_lid=$(($(on_server attribute_of "$server" lid)))
check "opensm moves to the server" move_manager 1 2 "$server_lid"
tools "opensm on the server"
check "opensm moves to the client" move_manager 2 1 "$client_lid"
tools "opensm on the client"
finish
