#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What `make run` shows: the card, its profile, and checked data on the move.
set -eu
cd "$(dirname "$0")"
. ./lib.sh

heading() {
	printf '\n== %s\n' "$*"
}

find_ends
device=${ends[0]%:*}

heading "The profile in /sys/class/infiniband/$device/profile"
(cd "/sys/class/infiniband/$device/profile" && grep . -- *) | awk -F: '{ printf "%-22s %s\n", $1, $2 }'

heading "ibstat"
ibstat

heading "ibv_rc_pingpong, from ${ends[0]} to ${ends[-1]}"
pingpong ibv_rc_pingpong "${ends[0]}" "${ends[-1]}" --iters 100

heading "User verbs, with every byte compared"
../traffic/payload

heading "Kernel verbs"
../kernel_verbs/traffic.sh payload

heading "All passed. For a shell in such a guest, run scripts/vm"
