#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# `rthcactl ports show` and `check` see the fabric that the stock tools see. They change nothing.
cd "$(dirname "$0")" || exit
. ./common.sh

finds_the_same_links() {
	diff <(rthcactl ports show --json --timeout 5000 --device "${ends[0]%:*}" --port "${ends[0]#*:}" |
		jq -r '.links[].ends | select(length == 2)[] | "\(.guid)/\(.port)"' | sort) \
		<(iblinkinfo --line -t 5000 -C "${ends[0]%:*}" -P "${ends[0]#*:}" |
			sed -n 's|^\(0x\w*\) .* \([0-9]*\)\[ *\] ==(.*LinkUp.*|\1/\2|p' | sort)
}

check_takes_a_gid_and_sets_nothing() {
	local report
	echo "$(<"/sys/class/infiniband/${ends[0]%:*}/ports/${ends[0]#*:}/gids/0") LinkWidth=4X" >"$policy"
	defer rm "$policy"
	report=$(rthcactl ports check --json --timeout 5000 "$policy")
	echo "$report"
	jq --exit-status '.sets == 0 and .ports > 1 and all(.entries[]; .kind != "missing")' <<<"$report"
}

command -v rthcactl >/dev/null || skip_all "needs rthcactl"
begin
find_ends
check "show finds the links that iblinkinfo finds" finds_the_same_links
check "check takes a GID from sysfs, and sets nothing" check_takes_a_gid_and_sets_nothing
finish
