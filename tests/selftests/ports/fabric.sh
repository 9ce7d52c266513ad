#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Ports that rthca does not hold: a chain of three switches, with a stock driver on the second.
cd "$(dirname "$0")" || exit
. ./common.sh

# Port 36 of each leads to port 35 of the next.
first_switch=0x0002c90200400000
second_switch=0x0002c90200400100
third_switch=0x0002c90200400200

# ports_at SPEED GUID/PORT...: exactly these are Active at that speed.
ports_at() {
	[[ $(links_at "$1" | sort) == "$(printf '%s\n' "${@:2}" | sort | grep .)" ]]
}

trunk_is_slow() {
	wait_until ports_at DDR "$second_switch/36" "$third_switch/35"
	wait_until ports_at FDR "$first_switch/36" "$second_switch/35"
}

undoing_is_reported() {
	local report
	report=$(apply "$second_switch/36 DDR") && fail "apply succeeded: $report"
	[[ $report == *"being undone"*"force_link_speed 0"* ]] || fail "$report"
	sweep
}

trunk_is_capped() {
	after_sweep fabric-up
	apply "$second_switch/36 DDR"
	trunk_is_slow
}

# The link is Active again only once opensm has configured it.
trunk_stays_capped() {
	after_sweep fabric-up
	ibportstate -t 5000 -D 0,1,36 36 reset >/dev/null
	sweep
	trunk_is_slow
	sends_no_set
}

watch_restores_the_trunk() {
	start_watch
	: >"$policy"
	wait_until ports_at FDR "$first_switch/36" "$second_switch/"{35,36} "$third_switch/35"
}

# The fast switch's hosts are listed too, or they would hold it back.
one_switch_is_fast() {
	local node remote=() ours=("$(guid_of mlx4_0 1)/1" "$(guid_of mlx4_0 2)/2") report
	node=$(on 2 cat /sys/class/infiniband/mlx4_0/node_guid)
	remote=("$(on 2 ibstat mlx4_0 1 | awk '/Port GUID/ { print $3 }')/1" "$(on 2 ibstat mlx4_0 2 | awk '/Port GUID/ { print $3 }')/2")
	report=$(apply "default SDR" "group fast = $second_switch $node" "@fast QDR")
	[[ $report == *"held back: $second_switch/35"* ]] || fail "$report"
	sweep
	wait_until ports_at QDR "${remote[@]}" "$second_switch/"{1,2}
	wait_until ports_at SDR "${ours[@]}" "$first_switch/"{1,2,36} "$second_switch/"{35,36} "$third_switch/35"
	[[ $(on 2 ibstat mlx4_0 1) == *"Rate: 40"* && $(ibstat mlx4_0 1) == *"Rate: 10"* ]]
	sends_no_set
}

tables_are_set() {
	local route port
	apply "$second_switch/1 $(on 2 cat /sys/class/infiniband/mlx4_0/node_guid)/1 $(guid_of mlx4_0 1) \
		sl2vl=\"0,2,1,15\" vlarb_low=\"0:9,1:7\" vlarb_high=\"2:3\" high_limit=6"
	sweep
	for route in 0 0,1,36 0,1,36,1; do
		port=$((${#route} == 6))
		smpquery -t 5000 -D sl2vl "$route" "$port" | grep -F '| 0| 2| 1|15| 0|'
		[[ $(smpquery -t 5000 -D vlarb "$route" "$port" | tr -d ' \n') == *'VL:|0x0|0x1|'*'WEIGHT:|0x9|0x7|0x0|'*'VL:|0x2|'*'WEIGHT:|0x3|0x0|'* ]]
		smpquery -t 5000 -D portinfo "$route" "$port" | grep -x 'VLHighLimit:\.*6'
	done
	sends_no_set
}

protected_fabric_needs_its_key() {
	OPENSM_SETTINGS+=$'\nm_key 0x1234\nm_key_protection_level 2'
	after_sweep fabric-up
	wait_until is_protected 0,1,36,36
	echo "$third_switch/35 $second_switch/36 DDR" >"$policy"
	! rthcactl ports apply --timeout 100 "$policy" || fail "apply worked without the key"
	RTHCACTL_M_KEY=0x1234 apply "$(<"$policy")"
	smpquery -t 5000 -y 0x1234 -D portinfo 0,1,36 36 | grep 'LinkSpeedActive:\.*5.0'
}

is_protected() {
	smpquery -t 5000 -y 0x1234 -D portinfo "$1" 0 | grep 'ProtectBits:\.*2'
}

begin_in_guest
OPENSM_SETTINGS=$(grep -E '^    (force_link_\w+|fdr10) 0$' "$VM_CHECKOUT/Documentation/ports.rst")
export OPENSM_SETTINGS
check "on opensm's defaults, rthcactl says that its work is undone" undoing_is_reported
check "with the documented settings, a link between switches is capped" trunk_is_capped
check "it stays so through a restart, a bounce and a sweep" trunk_stays_capped
check "watch restores it when its line is removed" watch_restores_the_trunk
check "a slow default leaves one switch fast" one_switch_is_fast
check "smpquery confirms the SL and VL tables" tables_are_set
check "a protected fabric needs its M_Key" protected_fabric_needs_its_key
finish
