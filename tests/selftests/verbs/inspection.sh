#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What an administrator can see of rthca's work: resource detail, tracepoints and vectors.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

tracing=/sys/kernel/tracing

resources_have_detail() {
	local end=$1 device=${1%:*} kind
	local -A field=([qp]=sq_stride [cq]=eqn [srq]=hw_srqn [mr]=mtt_entries)
	ibv_srq_pingpong -d "$device" -i "${end#*:}" -q 1 -p 17999 >/dev/null &
	wait_until listens_on 17999
	for kind in "${!field[@]}"; do
		rdma -d -d -j resource show "$kind" |
			jq --exit-status --arg device "$device" --arg field "${field[$kind]}" \
				'any(.[]; .ifname == $device and (.. | objects | has($field) or has("drv_" + $field)))'
	done
}

work_is_traced() {
	local end=$1 instance=$tracing/instances/selftest address
	address=$(pci_address_of "${end%:*}")
	mkdir "$instance"
	defer rmdir "$instance"
	echo 1 >"$instance/events/rthca/enable"
	pingpong ibv_rc_pingpong "$end" "$end" --iters 2 --events
	grep "rthca_command: $address opcode=0x19 .* status=0" "$instance/trace" # RST2INIT_QP
	grep "rthca_event: $address .* type=0\(x0\)\? " "$instance/trace"        # A completion
}

a_vector_for_each_cpu() {
	local device=${1%:*}
	[[ -d /sys/class/infiniband/$device/device/msi_irqs ]] || skip "the card runs on INTx"
	ibv_devinfo -v -d "$device" | grep "num_comp_vectors:[[:space:]]*$(nproc)$"
}

begin
find_ends
[[ $(driver_of "${ends[0]%:*}") == rthca ]] || skip_all "needs rthca"
[[ -d $tracing/events ]] || mount -t tracefs none "$tracing"
for end in "${ends[@]}"; do
	check "the resources of $end have the driver's detail" resources_have_detail "$end"
	check "commands and events of $end are traced" work_is_traced "$end"
	check "$end has a completion vector for each CPU" a_vector_for_each_cpu "$end"
done
finish
