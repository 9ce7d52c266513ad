#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# NVMe over Fabrics under fio.
cd "$(dirname "$0")" || exit
. ./peer.sh
. ./servers.sh

nqn=nqn.2000-01.test.rthca:disk

connect() {
	nvme connect --transport rdma --traddr "$server_ip" --trsvcid 4420 --nqn "$nqn" \
		--keep-alive-tmo "$patience" --ctrl-loss-tmo 0
}

holds_data() {
	modprobe nvme-rdma
	defer on_server stop_target "$nqn"
	on_server start_target "$nqn"
	defer nvme disconnect --nqn "$nqn"
	if [[ $(on_server driver_of "${server%:*}") == ib_mthca ]]; then
		! connect || fail "a target on ib_mthca is known to fail, but did not"
		on 2 dmesg | grep 'nvmet_rdma: sending cmd response failed'
		xfail "the target posts send-with-invalidate, which ib_mthca refuses"
	fi
	connect
	wait_until test -b /dev/nvme0n1
	verify_disk /dev/nvme0n1
	expect_equal "the checksum of the target's disk" \
		"$(on 2 'head -c 4M /dev/ram0 | cksum')" "$(head -c 4M /dev/nvme0n1 | cksum)"
}

begin_with_ipoib
skip_without_fast_registration
check "fio verifies a remote namespace" holds_data
finish
