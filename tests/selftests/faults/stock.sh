# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The cases that the stock drivers are known to fail, as CASE[:ARGUMENT].
# Documentation/faults.rst says how.

declare -A known_failures=(
	[ib_mthca]="errors_name_the_command verb_commands:hang absurd_capabilities:ffffffff
		junk_completions:1 junk_events:1 zero_events kernel_users:catastrophic kernel_users:aer_error
		programs:catastrophic programs:aer_error unbound unplugged reads_all_ones mappings
		foreign_rings fuzzed:3 nfs_survives:server no_dma_after:reboot single_pages_only"
	[mlx4_core]="errors_name_the_command all_are_lost absurd_capabilities:ffffffff junk_completions:1
		junk_events:1 kernel_users:catastrophic kernel_users:aer_error nvme_survives:client
		nfs_survives:client doorbell_records small_objects_only verb_allocations"
)

# Many of the failures are races, so a pass is a pass.
# shellcheck disable=SC2154 # victim.sh and lib.sh set them.
as_driver_is_known_to() {
	local report=/tmp/report.$$ status
	if [[ " ${known_failures[$driver]:-} " != *[[:space:]]"$1${2:+:$2}"[[:space:]]* ]]; then
		judged "$@"
		return
	fi
	set +e
	trap - ERR
	(judged "$@") &>"$report"
	status=$?
	cat "$report"
	((status == 0 || status == case_skipped)) || xfail "$driver: $(tail -n 1 "$report")"
	return "$status"
}
