#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Interrupts that never arrive.
cd "$(dirname "$0")" || exit
. ./victim.sh

msix_is_lost() {
	local vectors
	unbind
	fault lose-msix
	bind
	vectors=("/sys/bus/pci/devices/$address/msi_irqs"/*)
	expect_equal "the number of MSI-X vectors" "${#vectors[@]}" 0
	carries_traffic
	pingpong ibv_rc_pingpong "$end" "$end" --iters 20 --events
	unbind
}

all_are_lost() {
	unbind
	fault lose-interrupts
	probe_fails
	logged 'interrupt'
}

begin_faults
trial msix_is_lost
extra_trial all_are_lost
end_faults
