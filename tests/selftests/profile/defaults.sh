#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# With no parameters, a card offers what the stock driver delivers, and twice the RAM.
cd "$(dirname "$0")" || exit
. ./common.sh

declare -A stock

# offers_no_less CARD
offers_no_less() {
	local name value
	local -A ours
	while read -r name value; do ours[$name]=$value; done < <(advertised "$(device_at "$1")")
	for name in max_{qp,cq,srq,mr,pd,qp_rd_atom,qp_init_rd_atom,mcast_grp,mcast_qp_attach}; do
		value=${stock[$1.$name]}
		# ib_mthca counts its four special QPs, which no consumer can have.
		[[ $name != max_qp || $(<"$reports/$1/family") == hermon ]] || value=$((value - 4))
		((ours[$name] >= value && value > 0)) || fail "$name is ${ours[$name]}, and $value on the stock driver"
	done
	(($(value_of "$1" profile/max_registerable_bytes) >= 2048 * $(awk '/^MemTotal/ { print $2 }' /proc/meminfo))) ||
		fail "it cannot register twice the RAM"
}

has_stock_names() {
	local name
	for name in hw_rev hca_type board_id; do
		expect_equal "$name" "$(value_of "$1" $name)" "${stock[$1.$name]}"
	done
}

# Planning for the model, without the card, gives the same.
is_as_its_model() {
	local model query='[.settings[] | {name, granted, usable, bytes}]'
	model=$(vhcactl --card "$(card_of "$(device_at "$1")")" stats | jq -r '.[0].model')
	diff <(rthcactl profile show --json "$1" | jq ".[0] | $query") \
		<(rthcactl profile plan --json --model "$model" | jq "$query")
}

begin_in_guest
unload
load-driver stock
for card in "${cards[@]}"; do
	while read -r name value; do stock[$card.$name]=$value; done < <(advertised "$(device_at "$card")")
	for name in hw_rev hca_type board_id; do
		stock[$card.$name]=$(value_of "$card" $name)
	done
done
rmmod ib_mthca mlx4_ib mlx4_core

reload
for card in "${cards[@]}"; do
	check "$card offers no less than on the stock driver" offers_no_less "$card"
	check "$card names itself as on the stock driver" has_stock_names "$card"
	check "$card is as its model is planned" is_as_its_model "$card"
done
finish
