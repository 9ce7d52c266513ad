#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Every card has a device with the stock name, numbered in PCI order.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

is_named() {
	local devices=("/sys/bus/pci/devices/$1"/infiniband/*)
	expect_equal "the device" "${devices[*]##*/}" "$2"
}

in_vm || skip_all "udev may rename the devices of a real machine"
begin
declare -A next=([mthca]=0 [mlx4_]=0)
for address in $(pci_cards); do
	case $(<"/sys/bus/pci/devices/$address/device") in
	0x5a44 | 0x627[48] | 0x6282 | 0x5e8c) prefix=mthca ;;
	*) prefix=mlx4_ ;;
	esac
	name=$prefix$((next[$prefix]++))
	check "$address is $name" is_named "$address" "$name"
done
finish
