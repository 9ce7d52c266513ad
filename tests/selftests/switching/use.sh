#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# `rthcactl use` on an Arbel and a Hermon. Each case starts where the one before it ended.
# tests/package has the real boots; here the test plays udev.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

choice=/etc/rthca/drivers.conf
profiles=/lib/firmware/rthca

drivers_are() {
	local card found=()
	for card in "$arbel" "$hermon"; do
		found+=("$(basename "$(readlink "/sys/bus/pci/devices/$card/driver")")")
		expect_equal "$card's override" "$(<"/sys/bus/pci/devices/$card/driver_override")" "(null)"
	done
	expect_equal "the list of drivers" "${found[*]}" "$*"
}

# refused PATTERN ARGUMENT...
refused() {
	local told
	! told=$(rthcactl use "${@:2}" 2>&1) || fail "it succeeded: $told"
	echo "$told"
	[[ $told =~ $1 ]] || fail "that does not match: $1"
}

qps_are() {
	expect_equal num_qp "$(cat "/sys/bus/pci/devices/$arbel"/infiniband/*/profile/num_qp)" "$1"
}

boot_follows_the_choice() {
	rthcactl use rthca "$hermon" --next-boot
	drivers_are "" ""
	rthcactl use --boot "$arbel"
	drivers_are ib_mthca rthca
}

mistakes_change_nothing() {
	refused 'not a PCI address' rthca mthca0
	refused 'no InfiniHost .* at 0000:00:00.0' rthca 00:00.0
	echo 'num_qp=many' >"$profiles/arbel.conf"
	defer rm "$profiles/arbel.conf"
	refused 'arbel.conf: line 1' rthca
	drivers_are ib_mthca rthca
	expect_equal "the choice" "$(grep -v '^#' "$choice")" "$hermon=rthca"
}

users_are_listed() {
	local netdev
	modprobe --all ib_uverbs ib_ipoib
	netdev=$(netdev_of mthca0:1)
	ip link set "$netdev" up
	defer ip link set "$netdev" down
	exec 8<"/dev/infiniband/$(ls "/sys/bus/pci/devices/$arbel/infiniband_verbs")"
	refused "interface $netdev.*process $BASHPID \(use.sh\)" rthca 8<&-
	drivers_are ib_mthca rthca
}

hidden_users_are_listed() {
	local netdev
	netdev=$(netdev_of mthca0:1)
	ip netns add hidden
	defer ip netns delete hidden
	ip link set "$netdev" netns hidden
	ip -n hidden link set "$netdev" up
	refused 'kernel module ib_ipoib' rthca
	ip -n hidden link set "$netdev" down
	ip -n hidden link set "$netdev" netns 1
}

missing_module_keeps_the_stock_driver() {
	rthcactl use stock
	drivers_are ib_mthca mlx4_core
	[[ ! -e $choice && ! -d /sys/module/rthca ]] || fail "the choice or the module is still there"
	echo 'install rthca /bin/false' >/etc/modprobe.d/selftest.conf
	defer rm /etc/modprobe.d/selftest.conf
	refused 'stays with ib_mthca: the rthca module cannot be loaded' rthca
	drivers_are ib_mthca mlx4_core
	dmesg | grep "rthcactl: $arbel: the profile is not in force"
}

options_are_carried_over() {
	local told
	echo 'options ib_mthca num_qp=8192 tune_pci=0' >/etc/modprobe.d/selftest.conf
	defer rm /etc/modprobe.d/selftest.conf
	told=$(rthcactl --json use rthca | jq -c '[.options[] | [.option, .left_out == null]]')
	expect_equal "the options" "$told" '[["num_qp=8192",true],["tune_pci=0",false]]'
	drivers_are rthca rthca
	qps_are 8192
}

edited_profile_is_applied() {
	echo log_num_qp=12 >"$profiles/$arbel.conf"
	rthcactl use rthca "${arbel#0000:}"
	qps_are 4096
}

declined_card_goes_back_once() {
	echo log_num_qp=many >"$profiles/$arbel.conf"
	defer rm "$profiles/$arbel.conf"
	refused 'goes to ib_mthca: rthca declined it: .*line 1' rthca "$arbel"
	dmesg --clear
	rthcactl use --boot "$arbel"
	drivers_are ib_mthca rthca
	! dmesg | grep "rthca $arbel" || fail "it was offered again"
}

force_takes_a_card_in_use() {
	exec 8<"/dev/infiniband/$(ls "/sys/bus/pci/devices/$hermon/infiniband_verbs")"
	refused "$hermon is in use" stock
	rthcactl use stock --force
	drivers_are ib_mthca mlx4_core
	expect_equal "what is left" "$(find /etc/rthca "$profiles" -type f)" ""
}

in_vm || skip_all "changes drivers, so it runs only in a guest"
mapfile -t cards < <(pci_cards)
arbel=${cards[0]} hermon=${cards[1]:-}
[[ $hermon && ! -e /sys/bus/pci/devices/$arbel/driver ]] ||
	skip_all "needs an arbel and a hermon, with --driver none"
begin
mkdir -p "$profiles" /etc/udev/rules.d
cp "$VM_CHECKOUT/scripts/package/boot/70-rthca.rules" /etc/udev/rules.d
check "at boot, each card gets the driver that was chosen" boot_follows_the_choice
check "mistakes are named, and change nothing" mistakes_change_nothing
check "a card in use is not taken, and its users are listed" users_are_listed
check "so is IPoIB in another network namespace" hidden_users_are_listed
check "without the module, the stock drivers keep the cards" missing_module_keeps_the_stock_driver
check "the stock driver's options are carried over" options_are_carried_over
check "an edited profile is applied" edited_profile_is_applied
check "a declined card goes to the stock driver, and stays" declined_card_goes_back_once
check "--force takes a card in use, and use stock leaves nothing" force_takes_a_card_in_use
finish
