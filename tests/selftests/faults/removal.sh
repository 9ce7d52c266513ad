#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# A card goes away while programs hold QPs and mappings.
cd "$(dirname "$0")" || exit
. ./victim.sh

. ./users.sh

remove_through_sysfs() {
	echo 1 >"/sys/bus/pci/devices/$address/remove"
}

is_plugged_in() {
	[[ -e /sys/bus/pci/devices/$address ]]
}

# goes COMMAND...
goes() {
	local start
	start_programs
	start=$SECONDS
	within "$promptly" "$@"
	note "gone after $((SECONDS - start)) s"
	[[ ! -e /sys/class/infiniband/$device ]] || fail "$device is still there"
	programs_get_errors
	bystander_carries_traffic
}

unbound() {
	goes tell_driver unbind
	is_let_go
	bind
	carries_traffic
}

# QEMU can pull only a card that has no MSI-X.
unplugged() {
	if [[ -d /sys/bus/pci/devices/$address/msi_irqs ]]; then
		goes remove_through_sysfs
		echo 1 >/sys/bus/pci/rescan
	else
		goes hotplug remove "$card"
		hotplug add "$card"
		wait_until is_plugged_in
	fi
	carries_traffic
}

fall_off_and_remove() {
	fault all-ones
	remove_through_sysfs
}

reads_all_ones() {
	goes fall_off_and_remove
	fault clear
	echo 1 >/sys/bus/pci/rescan
	carries_traffic
}

begin_faults
extra_trial unbound
extra_trial unplugged
trial reads_all_ones
end_faults
