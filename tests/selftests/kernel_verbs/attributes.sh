#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# A device's attributes are complete when its clients hear of it, and cost nothing to query.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh
. ./module.sh

register_again() {
	local address driver
	address=$(pci_address_of "$device")
	driver=/sys/bus/pci/drivers/$(driver_of "$device")
	echo "$address" >"$driver/unbind"
	echo "$address" >"$driver/bind"
	wait_until test -e "/sys/class/infiniband/$device/ports/1"
}

sends_no_command() {
	local before
	before=$(counter_of "$device" commands_total)
	kernel_case query_device "$end" "$end"
	expect_equal "the number of commands" $(($(counter_of "$device" commands_total) - before)) 0
}

begin
find_ends
end=${ends[0]} device=${ends[0]%:*}
load_kernel_verbs
check_case complete_when_added "$end" "$end"
check "query_device gives the same" kernel_case query_device "$end" "$end"
if in_vm; then
	# The subnet manager's sweeps cause commands too.
	fabric-up --stop
	check "query_device sends no command" as_driver_should query_device "$end" sends_no_command
	check "the device registers again" register_again
	check "a waiting client finds it complete" kernel_case complete_when_added "$end" "$end"
	fabric-up
fi
finish
