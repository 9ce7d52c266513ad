#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# An Open MPI job on both nodes, over UCX's verbs transports alone.
cd "$(dirname "$0")" || exit
. ./peer.sh

# job TRANSPORTS. IPoIB carries only the launcher's own messages. UCX does not connect
# if it may use both ports of a card.
job() {
	local report
	report=$(timeout "$((4 * patience))" mpirun --allow-run-as-root --host node1,node2 -n 2 \
		--prtemca plm_ssh_agent "$PWD/mpi_launcher.sh" --mca btl self --mca pml ucx \
		--mca pml_ucx_tls any --mca pml_ucx_devices any --mca mtl '^ofi' \
		-x "UCX_TLS=$1,self" -x UCX_MODULES=ib -x "UCX_NET_DEVICES=$client,$server" \
		"$PWD/mpi_exchange")
	echo "$report"
	grep -x 'rank 0 on node1: verified' <<<"$report"
	grep -x 'rank 1 on node2: verified' <<<"$report"
}

[[ -x mpi_exchange ]] || skip_all "needs Open MPI"
begin_with_ipoib
skip_without_fast_registration
on_server has_fast_registration "$server" ||
	skip_all "the server's ${server%:*} lacks the memory management extensions"
check "rc_verbs and ud_verbs" job rc_verbs,ud_verbs
finish
