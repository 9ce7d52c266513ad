#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What the subnet manager changes reaches programs, as events and in queries; and the other way.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

folder_of() {
	echo "/sys/class/infiniband/${1%:*}/ports/${1#*:}"
}

lid_of() {
	echo $(($(<"$(folder_of "$1")/lid")))
}

# from END TOOL ARGUMENT...: runs one of infiniband-diags there.
from() {
	"$2" --Ca "${1%:*}" --Port "${1#*:}" --timeout 5000 "${@:3}"
}

watch_events() {
	local end
	for end in "${ends[@]}"; do
		ibv_asyncwatch -d "${end%:*}" >"/tmp/events.$end" &
		wait_until grep -qs "async event FD" "/tmp/events.$end"
	done
}

heard() {
	wait_until grep -q "IBV_EVENT_$2 .*port ${1#*:}" "/tmp/events.$1"
}

shows() {
	grep -qrs "$2" "$(folder_of "$1")/$3"
}

reregistration_and_new_pkey() {
	local end
	watch_events
	defer fabric-up
	PARTITIONS='Other=0x0042:ALL=full;' fabric-up
	for end in "${ends[@]}"; do
		heard "$end" CLIENT_REREGISTER
		heard "$end" PKEY_CHANGE
		wait_until shows "$end" 0x8042 pkeys
	done
}

# The core keeps this event to itself, and on it reads the GIDs that sysfs shows again.
new_prefix() {
	local end
	defer fabric-up
	OPENSM_SETTINGS=$'subnet_prefix 0xfec0000000000042\nno_clients_rereg TRUE' fabric-up
	for end in "${ends[@]}"; do
		[[ $(driver_of "${end%:*}") != ib_mthca ]] || xfail "ib_mthca has no event for this"
		wait_until shows "$end" '^fec0:0000:0000:0042' gids/0
	done
}

new_lid() {
	local end lid=900
	watch_events
	defer fabric-up
	fabric-up --stop
	for end in "${ends[@]}"; do
		from "$end" ibportstate --Direct 0 "${end#*:}" lid $((++lid))
		heard "$end" LID_CHANGE
		expect_equal "the LID of $end" "$(lid_of "$end")" "$lid"
	done
}

description_reaches_the_fabric() {
	local end=$1 file=/sys/class/infiniband/${1%:*}/node_desc
	defer bash -c "printf %s '$(<"$file")' >$file"
	printf 'rack 7, %s' "$end" >"$file"
	from "${ends[0]}" smpquery nodedesc "$(lid_of "$end")" | grep "rack 7, $end"
}

is_manager() {
	from "${ends[0]}" smpquery portinfo "$(lid_of "$1")" "${1#*:}" | grep -w IsSM >/dev/null
}

# Opening this file is how a subnet manager sets the port's IsSM capability.
capability_raises_a_trap() {
	local end=$1 node
	for node in /sys/class/infiniband_mad/issm*; do
		[[ $(<"$node/ibdev"):$(<"$node/port") != "$end" ]] || break
	done
	! is_manager "$end" || fail "$end claims to be a subnet manager"
	exec 3<"/dev/infiniband/${node##*/}"
	is_manager "$end"
	wait_until grep -q "num:144 .* from LID:$(lid_of "$end") " /run/opensm.log
	exec 3<&-
	! is_manager "$end" || fail "$end still claims to be a subnet manager"
}

traffic_is_counted() {
	local end=$1 file before
	file=$(folder_of "$end")/counters/port_rcv_packets
	before=$(<"$file")
	pingpong ibv_rc_pingpong "$end" "${ends[0]}" --iters 20
	(($(<"$file") >= before + 20)) || fail "port_rcv_packets went from $before to $(<"$file")"
}

errors_are_counted() {
	local end=$1 folder=/sys/class/infiniband/${1%:*}/hw_counters before
	[[ $end == mlx4_* ]] || skip "InfiniHost has no such counters"
	echo 0 >"$folder/lifespan"
	before=$(<"$folder/rq_num_rae")
	../traffic/events "wrong_remote_key ${ends[0]} to $end"
	expect_equal rq_num_rae "$(<"$folder/rq_num_rae")" $((before + 1))
}

in_vm || skip_all "runs its own subnet manager, so it runs only in a guest"
begin
find_ends
for end in "${ends[@]}"; do
	check "the node description of $end reaches the fabric" description_reaches_the_fabric "$end"
done
for end in "${ends[@]:1}"; do
	check "a capability of $end changes, and raises a trap" capability_raises_a_trap "$end"
	check "$end counts its traffic" traffic_is_counted "$end"
	check "$end counts transport errors" errors_are_counted "$end"
done
check "a new subnet manager, with another P_Key" reregistration_and_new_pkey
check "another subnet prefix" new_prefix
check "another LID" new_lid
finish
