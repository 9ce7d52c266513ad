#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# For seeded random profiles, rthcactl's plan, sysfs and what the card was given agree.
cd "$(dirname "$0")" || exit
. ./common.sh

# Both ends lie beyond some card's limits.
declare -A lowest=([log_num_qp]=7 [log_num_cq]=6 [log_num_srq]=5 [log_num_mpt]=5 [log_num_mtt]=8
	[log_mtts_per_seg]=0 [log_num_mcg]=1 [log_rdb_per_qp]=0 [log_num_udav]=4 [log_num_uar]=1 [log_uarc_size]=12)
declare -A highest=([log_num_qp]=19 [log_num_cq]=18 [log_num_srq]=17 [log_num_mpt]=20 [log_num_mtt]=22
	[log_mtts_per_seg]=8 [log_num_mcg]=17 [log_rdb_per_qp]=8 [log_num_udav]=20 [log_num_uar]=13 [log_uarc_size]=21)

write_profile() {
	local name
	for name in "${!lowest[@]}"; do
		((RANDOM % 3 == 0)) || echo "$name=$((lowest[$name] + RANDOM % (highest[$name] - lowest[$name] + 1)))"
	done >"$files/$1.conf"
}

is_as_planned() {
	local plan
	cat "$files/$1.conf"
	if plan=$(rthcactl profile plan --json --device "$1" --file "$files/$1.conf"); then
		agrees "$1" "$plan"
	else
		expect_equal "the failure" "$(<"$reports/$1/failure")" "$(jq -r .failure <<<"$plan")"
	fi
}

begin_in_guest
RANDOM=${SEED:-1}
for ((round = 1; round <= ${ROUNDS:-3}; round++)); do
	for card in "${cards[@]}"; do
		write_profile "$card"
	done
	if ((round == 1)); then reload; else rebind "${cards[@]}"; fi
	for card in "${cards[@]}"; do
		check "round $round on $card ($(<"$reports/$card/family"))" is_as_planned "$card"
	done
done
rm "$files"/*.conf
finish
