#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# rthca holds port 2 of each card to its cap, against opensm on its defaults. Port 1 is left alone.
cd "$(dirname "$0")" || exit
. ./common.sh

declare -A best cap

all_are_capped() {
	local device
	for device in "${!cap[@]}"; do
		wait_until port_runs_at "$device" 2 "${cap[$device]}"
		wait_until port_runs_at "$device" 1 "${best[$device]}"
	done
}

policy_lines() {
	local device
	for device in "${!cap[@]}"; do
		echo "$(guid_of "$device" 2) LinkSpeed=${cap[$device]}"
	done
}

apply_caps() {
	apply "$(policy_lines)"
	all_are_capped
	sends_no_set
	expect_equal "the links that show marks" "$(rthcactl ports show | grep -c 'BELOW.*capped; rthca holds')" "${#cap[@]}"
}

# A switch's port, which nobody holds, shows that opensm has been by.
survives_a_sweep() {
	ibportstate -t 5000 -D 0,1 1 speed 3 >/dev/null
	sweep
	wait_until enables_qdr 0,1 1
	all_are_capped
	sends_no_set
}

survives_a_restart() {
	ibportstate -t 5000 -D 0,1 1 speed 3 >/dev/null
	after_sweep fabric-up
	wait_until enables_qdr 0,1 1
	all_are_capped
	sends_no_set
}

is_down() {
	[[ $(<"/sys/class/infiniband/$1/ports/2/state") == *DOWN ]]
}

survives_a_bounce() {
	local device
	for device in "${!cap[@]}"; do
		vhcactl --card "$(card_of "$device")" fault link-down 2
		wait_until is_down "$device"
		vhcactl --card "$(card_of "$device")" fault link-up 2
	done
	all_are_capped
}

has_recovered() {
	dmesg | grep "the card has recovered"
}

# Not the card that opensm runs on.
survives_recovery() {
	vhcactl --card 1 fault catastrophic
	wait_until has_recovered
	all_are_capped
	sends_no_set
}

files_are_guarded() {
	local files=/sys/class/infiniband/${ends[0]%:*}/ports/1/link_policy value
	expect_equal "the modes" "$(stat -c %a "$files"/{speed,width})" $'600\n600'
	for value in 2 14 256 -1 DDR; do
		! echo "$value" >"$files/speed" || fail "speed took $value"
	done
	for value in 8 32; do
		! echo "$value" >"$files/width" || fail "width took $value"
	done
	expect_equal "what is held" "$(cat "$files"/{speed,width})" $'0\n0'
}

watch_restores() {
	local device
	start_watch
	echo "# Nothing" >"$policy"
	for device in "${!cap[@]}"; do
		wait_until port_runs_at "$device" 2 "${best[$device]}"
		expect_equal "what is held" "$(<"/sys/class/infiniband/$device/ports/2/link_policy/speed")" 0
	done
}

begin_in_guest
find_ends
for end in "${ends[@]}"; do
	device=${end%:*}
	case $(<"/sys/class/infiniband/$device/hca_type") in
	MT4099) best[$device]=FDR cap[$device]=DDR ;;
	MT26*) best[$device]=QDR cap[$device]=DDR ;;
	*) best[$device]=DDR cap[$device]=SDR ;;
	esac
done
check "apply caps a port, and a second sends no Set" apply_caps
check "the cap survives a sweep" survives_a_sweep
check "the cap survives a restart of opensm" survives_a_restart
check "the cap survives a bounce" survives_a_bounce
check "the cap survives a card's recovery" survives_recovery
check "the driver's files are root's, and refuse bad masks" files_are_guarded
check "watch restores a port whose line is removed" watch_restores
finish
