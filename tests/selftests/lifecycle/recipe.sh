#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The README's insmod recipe, word for word, on a card that ib_mthca holds.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

held_card_is_named() {
	defer rmmod rthca
	dmesg --clear
	modprobe rthca
	dmesg | grep "rthca.*$address.*ib_mthca"
	expect_equal "the driver" "$(driver_of mthca0)" ib_mthca
}

recipe_takes_the_card() {
	local recipe settings setting
	recipe=$(awk -v RS='```[a-z]*\n' 'NR % 2 == 0 && /insmod/ { print; exit }' "$VM_CHECKOUT/README.md")
	[[ -n $recipe ]] || fail "the README has no code block with insmod"
	(cd "$VM_CHECKOUT" && bash -ex -c "sudo() { \"\$@\"; }; $recipe")
	expect_equal "the driver" "$(driver_of mthca0)" rthca
	mapfile -t settings < <(grep insmod <<<"$recipe" | grep -o 'log_[a-z_]*=[0-9]*')
	for setting in "${settings[@]}"; do
		expect_equal "${setting%=*}" "$(<"/sys/module/rthca/parameters/${setting%=*}")" "${setting#*=}"
	done
}

traffic_flows() {
	fabric-up
	../traffic/payload 'rc_send *'
}

in_vm || skip_all "changes drivers, so it runs only in a guest"
[[ ! -d /sys/module/rthca ]] || skip_all "needs a guest with --driver none"
begin
load-driver stock
fabric-up
address=$(pci_address_of mthca0)
check "loading names the card that ib_mthca holds" held_card_is_named
check "the recipe hands the card to rthca" recipe_takes_the_card
check "traffic flows afterwards" traffic_flows
finish
