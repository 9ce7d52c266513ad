#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# rthca declines a card that has an Ethernet port, and leaves it fit for mlx4_core.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

is_declined() {
	modprobe rthca
	dmesg | grep "rthca $address: .*Ethernet"
	grep Ethernet "/sys/module/rthca/cards/$address/failure"
	[[ ! -e /sys/bus/pci/devices/$address/driver ]] || fail "the card is bound"
}

stock_driver_binds() {
	# Its helpers would be loaded on demand, and the virtual card has no Ethernet data path.
	printf 'install %s /bin/true\n' mlx4_en mlx4_ib >/etc/modprobe.d/selftest.conf
	defer rm /etc/modprobe.d/selftest.conf
	modprobe mlx4_core
	expect_equal "the driver" "$(basename "$(readlink "/sys/bus/pci/devices/$address/driver")")" mlx4_core
	grep -x eth "/sys/bus/pci/devices/$address"/mlx4_port[12]
}

[[ -n ${ETHERNET_CARD:-} ]] || skip_all "needs ETHERNET_CARD, the number of such a card, and no driver"
begin
address=$(pci_cards | sed -n "$((ETHERNET_CARD + 1))p")
check "rthca declines the card and says why" is_declined
check "mlx4_core then binds" stock_driver_binds
finish
