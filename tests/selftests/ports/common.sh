# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Shared by the port policy's tests. The stock tools are the witnesses.
. ../lib/lib.sh

policy=/run/ports.conf

begin_in_guest() {
	in_vm || skip_all "bounces links, so it runs only in a guest"
	begin
}

# guid_of DEVICE PORT
guid_of() {
	ibstat "$1" "$2" | awk '/Port GUID/ { print $3 }'
}

# apply LINE...
apply() {
	printf '%s\n' "$@" >"$policy"
	rthcactl ports apply --wait "$patience" --timeout 5000 "$policy"
}

# Within a case: runs `watch` on the policy file until the case ends, and waits for its first pass.
start_watch() {
	echo 0x0002c9030fffffff >>"$policy"
	: >/run/watch.log
	rthcactl ports watch --wait "$patience" --timeout 5000 "$policy" &>/run/watch.log &
	wait_until grep "not on the fabric" /run/watch.log
}

sends_no_set() {
	expect_equal "the number of Sets" "$(rthcactl ports apply --json --timeout 5000 "$policy" | jq .sets)" 0
}

# How iblinkinfo and ibstat name each speed of a 4X link.
declare -A lane_rate=([SDR]=2.5 [DDR]=5.0 [QDR]=10.0 [FDR]=14.0625)
declare -A link_rate=([SDR]=10 [DDR]=20 [QDR]=40 [FDR]=56)

# links_at SPEED: the Active ports that run at it, as lines of GUID/PORT.
links_at() {
	iblinkinfo --line -t 5000 | sed -n "s|^\(0x\w*\) .* \([0-9]*\)\[ *\] ==( *4X *${lane_rate[$1]} Gbps *Active/.*|\1/\2|p"
}

# port_runs_at DEVICE PORT SPEED
port_runs_at() {
	[[ $(ibstat "$1" "$2") == *"State: Active"*"Rate: ${link_rate[$3]}"$'\n'* ]] &&
		[[ $(links_at "$3") == *"$(guid_of "$1" "$2")/$2"* ]]
}

# enabled_speeds ROUTE PORT
enabled_speeds() {
	smpquery -t 5000 -D portinfo "$1" "$2" | sed -n 's/^LinkSpeedEnabled:\.*//p'
}

enables_qdr() {
	[[ $(enabled_speeds "$@") == *10.0* ]]
}

# after_sweep COMMAND...: runs a command that makes opensm sweep, and waits until that is done.
after_sweep() {
	: >/run/opensm.log
	"$@"
	wait_until grep -aq "SUBNET UP" /run/opensm.log
}

sweep() {
	after_sweep kill -HUP "$(</run/opensm.pid)"
}
