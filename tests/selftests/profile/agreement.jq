# SPDX-License-Identifier: GPL-2.0
#
# Prints where $plan, the NAME:VALUE lines of profile/ and vhca's stats in $given differ.

def same($what; $actual; $expected):
  select($actual != $expected) | "\($what) is \($actual), not \($expected)";

([inputs | split(":") | {(.[0]): (.[1] | tonumber)}] | add | del(.pinned_bytes)) as $sysfs
| ([$plan.settings[] | select(.granted and .name != .parameter) | {(.name): .granted}] | add) as $granted
| ([$plan.tables[] | {(.name | ascii_downcase | sub(" "; "_")): .}] | add) as $tables
| same("profile/"; $sysfs; $granted + {max_registerable_bytes: $plan.max_registerable_bytes}),

  ($given[].profile
   | (.tables as $has
      | {qpc: "num_qp", cqc: "num_cq", srqc: "num_srq", mpt: "num_mpt", mcg: "num_mcg"} | to_entries[]
      | same("the card's \(.value)"; $has[.key].entries; $sysfs[.value])),
     (.settings | to_entries[] | select($sysfs[.key]) | same("the card's \(.key)"; .value; $sysfs[.key])),
     (.tables.uarc // empty | same("the card's UAR contexts"; [.entries, .entry_size]; [$sysfs.num_uar, $sysfs.uarc_size])),

     # INIT_HCA does not give these sizes, so the room up to the next table must do.
     (.tables as $has
      | {mtt: ($sysfs.num_mtt * $sysfs.mtts_per_seg * 8), rdb: ($sysfs.num_qp * $sysfs.rdb_per_qp * 32)} | to_entries[]
      | select($has[.key].room < .value) | "the \(.key) table has no room for \(.value) bytes"),

     (.tables | .cmpt = .qp_cmpt | to_entries[] | select(.value and (.key | endswith("_cmpt") | not))
      | same("the base of \(.key)"; .value.base; $tables[.key].base)))
