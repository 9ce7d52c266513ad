#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# SRP and iSER under fio, against the kernel's SCSI target.
cd "$(dirname "$0")" || exit
. ./peer.sh

configfs=/sys/kernel/config/target
iqn=iqn.2000-01.test.rthca

# add_disk PORTAL_GROUP NAME
add_disk() {
	local disk=/sys/kernel/config/target/core/rd_mcp_0/$2
	mkdir -p "$disk" "$1/lun/lun_0"
	echo rd_pages=16384 >"$disk/control"
	echo 1 >"$disk/enable"
	ln -s "$disk" "$1/lun/lun_0/disk"
}

load_target() {
	modprobe "$1"
	mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
}

# start_srp_target PORTAL_GROUP INITIATOR
start_srp_target() {
	load_target ib_srpt
	add_disk "$1" srp
	mkdir -p "$1/acls/$2/lun_0"
	ln -s "$1/lun/lun_0" "$1/acls/$2/lun_0/disk"
	echo 1 >"$1/enable"
}

# start_iser_target PORTAL_GROUP
start_iser_target() {
	load_target ib_isert
	add_disk "$1" iser
	mkdir "$1/np/$server_ip:3260"
	echo 1 >"$1/np/$server_ip:3260/iser"
	echo 0 | tee "$1"/attrib/{authentication,demo_mode_write_protect}
	echo 1 | tee "$1"/attrib/{generate_node_acls,cache_dynamic_acls} "$1/enable"
}

# Sets $disk to the disk behind a SCSI host of this driver.
find_disk() {
	local host block
	for host in /sys/class/scsi_host/*; do
		[[ $(<"$host/proc_name") == "$1" ]] || continue
		for block in "$host"/device/{,session*/}target*/*/block/*; do
			disk=/dev/${block##*/}
			[[ ! -b $disk ]] || return 0
		done
	done
	return 1
}

delete_srp_hosts() {
	echo 1 | tee /sys/class/srp_remote_ports/*/delete
}

srp() {
	local initiator target login
	initiator=$(attribute_of "$client" gids/0)
	target=$(on_server attribute_of "$server" gids/0)
	# The target knows ports by their GUIDs.
	on_server start_srp_target "$configfs/srpt/${target#*:*:*:*:}/tpgt_1" "${initiator#*:*:*:*:}"
	modprobe --all ib_srp sd_mod
	login=$(ibsrpdm -c | grep "dgid=${target//:/}" | sed -n 1p)
	defer delete_srp_hosts
	echo "$login" >"/sys/class/infiniband_srp/srp-${client/:/-}/add_target"
	wait_until find_disk ib_srp
	verify_disk "$disk"
}

iser() {
	local node=(iscsiadm --mode node --targetname "$iqn:disk" --portal "$server_ip:3260")
	on_server start_iser_target "$configfs/iscsi/$iqn:disk/tpgt_1"
	modprobe --all ib_iser sd_mod
	echo "InitiatorName=$iqn:client" >/etc/iscsi/initiatorname.iscsi
	# It signals its whole process group when it ends.
	setsid iscsid --foreground &
	wait_until grep -q ISCSIADM /proc/net/unix
	"${node[@]}" --interface iser --op new
	"${node[@]}" --login
	wait_until find_disk iscsi_iser
	verify_disk "$disk"
	"${node[@]}" --logout
}

begin_with_ipoib
skip_without_fast_registration
check "SRP" srp
check "iSER" iser
finish
