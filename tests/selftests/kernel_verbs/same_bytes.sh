#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# For the same verbs, rthca hands the card the same contexts and WQEs as the stock driver, but for
# the bits that allocated.csv and Documentation/differences.csv list. $TRACES is where to keep them.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh
. ./module.sh

traces=${TRACES:-/tmp/traces}
kernel_samples=(rc_send uc_write ud_send ud_global rc_srq rc_write rc_read rc_atomics
	every_attribute every_flag dma_region)
hermon_samples=(rc_masked_atomics fast_region fast_registration remote_invalidation)
user_samples=(rc_send ud_srq uc_write)

# record NAME COMMAND...
record() {
	vhcactl trace start
	"${@:2}" >"$traces/$driver/$1.notes"
	vhcactl trace stop >"$traces/$driver/$1.trace"
}

ask_agents() {
	local lid
	lid=$(<"/sys/class/infiniband/${ends[1]%:*}/ports/${ends[1]#*:}/lid")
	smpquery --Port "${ends[0]#*:}" --Direct nodedesc 0,1
	smpquery --Port "${ends[0]#*:}" nodedesc "$lid"
	perfquery --Port "${ends[0]#*:}" "$lid" "${ends[1]#*:}"
}

load_and_wait() {
	load-driver "$driver"
	wait_until test -e /dev/infiniband/umad0
}

# One that exits would leave the ports sending traps to nobody.
silence_subnet_manager() {
	local sent=-1 before=
	until [[ $sent == "$before" ]]; do
		before=$sent
		sleep 0.5
		sent=$(counter_of "${ends[0]%:*}" packets_sent)
	done
	kill -STOP "$(</run/opensm.pid)"
}

record_driver() {
	local driver=$1 name
	mkdir -p "$traces/$driver"
	record special_qps load_and_wait
	fabric-up
	find_ends
	silence_subnet_manager
	record mads ask_agents
	for name in "${kernel_samples[@]}"; do
		record "$name" kernel_case "$name" "${ends[@]}"
	done
	for name in "${user_samples[@]}"; do
		record "user_$name" ../traffic/payload "$name ${ends[0]} to ${ends[1]}"
	done
	fabric-up --stop
	unload_drivers
}

unload_drivers() {
	local module
	for module in rthca ib_mthca mlx4_ib mlx4_core; do
		[[ ! -d /sys/module/$module ]] || rmmod "$module"
	done
}

[[ -n ${FAMILY:-} ]] || skip_all "needs a guest with one card, of the family in \$FAMILY"
begin
[[ $FAMILY != hermon ]] || kernel_samples+=("${hermon_samples[@]}")
load_kernel_verbs
echo 1 >/sys/module/kernel_verbs/parameters/note_values
check "the stock driver's bytes are recorded" record_driver stock
check "rthca's bytes are recorded" record_driver rthca
check "they differ only as listed" python3 -B compare.py "$FAMILY" "$traces/stock" "$traces/rthca"
finish
