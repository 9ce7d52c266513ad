#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# After a reboot or a kexec, as $STOP says, the second guest's card leaves memory alone.
cd "$(dirname "$0")" || exit
. ./victim.sh

stat_of_peer() {
	vhcactl --node 2 stats | jq --raw-output --compact-output ".[0] | $1"
}

has_halted() {
	! timeout 3 on 2 true </dev/null
}

is_silent() {
	[[ $(stat_of_peer .bus_master) == false ]] && ! smpquery --timeout 200 nodeinfo "$1"
}

no_dma_after() {
	local dma='.counters | [.dma_bytes_read, .dma_bytes_written]' lid before
	lid=$(stat_of_peer '.ports[0].lid')
	before=$(stat_of_peer "$dma")
	smpquery nodeinfo "$lid"
	[[ $(stat_of_peer "$dma") != "$before" ]] || fail "a query of the running guest caused no DMA"

	on 2 "$PWD/stop_machine" "$1" &>/dev/null &
	wait_until has_halted
	# The guest stops answering before its kernel has shut every device down.
	wait_until is_silent "$lid"
	before=$(stat_of_peer "$dma")
	! smpquery --timeout 200 nodeinfo "$lid" || fail "the guest still answers"
	expect_equal "the DMA counters" "$(stat_of_peer "$dma")" "$before"
	vhcactl --node 2 complaints
}

((${VM_NODES:-1} > 1)) || skip_all "needs two nodes"
begin_faults
model=$(stat_of_peer .model)
trial no_dma_after "${STOP:-reboot}"
end_faults
