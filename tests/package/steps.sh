#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: steps.sh STEP
# What tests/package/system checks after each boot, and does before the next.
selftests=$VM_CHECKOUT/build/selftests
# shellcheck source=tests/selftests/lib/lib.sh
. "$selftests/lib/lib.sh"
export DEBIAN_FRONTEND=noninteractive

mapfile -t cards < <(pci_cards)
arbel=${cards[0]} hermon=${cards[1]} sinai=${cards[2]}

drivers_are() {
	local card found=()
	for card in "${cards[@]}"; do
		found+=("$(basename "$(readlink "/sys/bus/pci/devices/$card/driver")")")
		expect_equal "$card's override" "$(<"/sys/bus/pci/devices/$card/driver_override")" "(null)"
	done
	expect_equal "the list of drivers" "${found[*]}" "$*"
}

all_stock() {
	drivers_are ib_mthca mlx4_core ib_mthca
	[[ ! -d /sys/module/rthca ]] || fail "rthca is loaded"
}

qps_are() {
	expect_equal "num_qp of $1" "$(cat "/sys/bus/pci/devices/$1"/infiniband/*/profile/num_qp)" "$2"
}

# Prints the names of the modules that use the RDMA core, the drivers aside.
upper_layers() {
	systemctl is-system-running --wait >/dev/null || true
	printf '%s\n' /sys/module/ib_core/holders/* | sed 's|.*/||' | grep -vxE 'rthca|ib_mthca|mlx4_ib'
}

initramfs_files() {
	local list=lsinitramfs
	command -v "$list" >/dev/null || list=lsinitrd
	"$list" "/boot/initrd.img-$(uname -r)" >/tmp/files
	grep ib_mthca.ko /tmp/files
}

takes_no_card() {
	modinfo rthca | grep '^alias:.*15B3'
	all_stock
	upper_layers | tee /root/stock-layers | grep ib_ipoib
}

switches() {
	echo 'options ib_mthca num_qp=32768 tune_pci=0' >/etc/modprobe.d/site.conf
	echo log_num_qp=14 >/lib/firmware/rthca/hermon.conf
	rthcactl use rthca | tee /tmp/told
	grep 'ib_mthca num_qp=32768: carried over' /tmp/told
	drivers_are rthca rthca rthca
}

initramfs_has_it() {
	initramfs_files
	grep /rthca.ko /tmp/files
	grep rthca/arbel.conf /tmp/files
}

has_profiles() {
	drivers_are rthca rthca ib_mthca
	qps_are "$arbel" 32768
	qps_are "$hermon" 16384
}

came_up_early() {
	dmesg | grep -m 1 -e "rthca $arbel" -e "ib_mthca.*$arbel" -e 'EXT4-fs (vda)' >/tmp/first || true
	grep "rthca $arbel" /tmp/first
}

declined_card_is_explained() {
	dmesg | grep "rthcactl: $sinai: the profile is not in force.*ib_mthca.*line 1"
}

same_layers() {
	local card
	diff /root/stock-layers <(upper_layers)
	for card in "$arbel" "$hermon"; do
		udevadm info "/sys/bus/pci/devices/$card"/infiniband/* | grep 'SYSTEMD_WANTS=.*@infiniband'
	done
}

ipoib_works() {
	defer fabric-up --stop
	fabric-up
	"$selftests/traffic/ipoib.sh"
}

is_capped() {
	[[ $(cat "/sys/bus/pci/devices/$arbel"/infiniband/*/ports/1/rate) == *SDR* ]]
}

port_service_works() {
	defer systemctl disable --now rthca-ports
	defer rm /etc/rthca/ports.conf
	defer fabric-up --stop
	fabric-up
	! is_capped || fail "the link is slow already"
	echo 'default LinkSpeed=SDR' >/etc/rthca/ports.conf
	systemctl enable --now rthca-ports
	(wait_until is_capped) || fail "$(journalctl --unit rthca-ports)"
	grep -x 1 "/sys/bus/pci/devices/$arbel"/infiniband/*/ports/1/link_policy/speed
	wait_until test -s /var/lib/rthca/ports.json
}

unsupported_kernel_installs() {
	apt-get install --yes --no-install-recommends linux-{image,headers}-amd64/trixie 2>&1 | tee /tmp/told
	linux-version list | grep -vxF "$(uname -r)" >/root/unsupported
	grep -F "rthca: not built for Linux $(</root/unsupported), which keeps its stock driver" /tmp/told
	grep 'It needs Linux 7.3' /tmp/told
}

falls_back() {
	all_stock
	dmesg | grep "rthcactl: $hermon: the profile is not in force.*cannot be loaded"
}

removes() {
	drivers_are rthca rthca ib_mthca
	apt-get purge --yes rthca-dkms rthca-tools
	all_stock
}

leaves_nothing() {
	local left
	initramfs_files
	! grep rthca /tmp/files || fail "the initramfs has those"
	left=$(find /etc /usr /var/{cache,lib} -path '*rthca*' -type f | sort | xargs)
	expect_equal "what is left" "$left" "/usr/lib/firmware/rthca/$sinai.conf /usr/lib/firmware/rthca/hermon.conf"
}

begin
case $1 in
installed)
	check "with the packages installed, the stock drivers hold the cards" takes_no_card
	check "rthcactl use rthca takes them" switches
	check "the module and the profiles are in the initramfs" initramfs_has_it
	# The initramfs lacks this, so the card starts there, and is declined afterwards.
	echo log_num_qp=many >"/lib/firmware/rthca/$sinai.conf"
	;;
switched)
	check "after a reboot rthca has the cards, with their profiles" has_profiles
	check "it took them in the initramfs, ahead of the stock driver" came_up_early
	check "a card that it declines goes to the stock driver" declined_card_is_explained
	check "udev loads the same upper layers" same_layers
	check "IPoIB works" ipoib_works
	check "the port policy's service caps a link" port_service_works
	check "apt installs an unsupported kernel, and is told so" unsupported_kernel_installs
	;;
unsupported)
	check "on that kernel the stock drivers bind, and the log says why" falls_back
	;;
removing)
	check "removing the packages hands the cards back" removes
	check "only the administrator's own files are left" leaves_nothing
	;;
removed)
	check "after a reboot the stock drivers hold the cards" all_stock
	;;
esac
finish
