#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Completion events arrive by MSI-X on a card that has it, and by INTx on one that has not.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

total_of() {
	local irq counts total=0
	for irq; do
		counts=$(<"/sys/kernel/irq/$irq/per_cpu_count")
		total=$((total + ${counts//,/+}))
	done
	echo "$total"
}

interrupts_come() {
	local end=$1 before
	shift
	(($#)) || fail "the driver has no such interrupt"
	before=$(total_of "$@")
	pingpong ibv_rc_pingpong "$end" "$end" --iters 20 --events
	(($(total_of "$@") > before)) || fail "interrupts $* stayed at $before"
}

begin
find_ends
for end in "${ends[@]}"; do
	folder=/sys/class/infiniband/${end%:*}/device
	if lspci -v -s "$(pci_address_of "${end%:*}")" 2>/dev/null | grep -q MSI-X; then
		vectors=("$folder"/msi_irqs/*)
		check "MSI-X on $end" interrupts_come "$end" "${vectors[@]##*/}"
	else
		check "INTx on $end" interrupts_come "$end" "$(<"$folder/irq")"
	fi
done
finish
