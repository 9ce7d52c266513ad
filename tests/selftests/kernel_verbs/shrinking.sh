#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Sends that take only the blocks they need. The first card's firmware allows that; the second's
# is too old, and shows what the ring would take without.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh
. ./module.sh

# run_on END DEPTH ENTRIES INLINE_BYTES: sets `bytes` to the send ring's size, and counts `nops`.
run_on() {
	local trace=/tmp/trace.$$ shape
	vhcactl trace start
	kernel_case uneven_requests "$1" "$@"
	vhcactl trace stop >"$trace"
	# The logarithms of the ring's length and stride share a byte of the context.
	shape=0x$(grep -m 1 RST2INIT_QP "$trace" | jq --raw-output '.bytes[2 * 18:2 * 19]')
	bytes=$((16 << (shape >> 3 & 15) << (shape & 7)))
	nops=$(grep '"kind":"send"' "$trace" | grep -cE '"bytes":"[0-9a-f]{6}00' || true)
}

shrinks() {
	local bytes nops fixed
	run_on "${ends[1]}" "$@"
	expect_equal "the number of NOPs on old firmware" "$nops" 0
	fixed=$bytes
	run_on "${ends[0]}" "$@"
	((bytes < fixed)) || fail "the ring takes $bytes bytes, and $fixed without shrinking"
	((nops)) || fail "the ring's end was never padded"
	echo "$bytes bytes, not $fixed: $((fixed - bytes)) saved; $nops NOPs" >/tmp/saving
}

[[ -n ${OLD_FIRMWARE:-} ]] || skip_all "needs a guest with two Hermons, the second one old"
begin
find_ends
load_kernel_verbs
for shape in "128 32 0" "64 7 0" "128 18 0" "300 2 220" "70 32 500"; do
	read -r depth entries inline <<<"$shape"
	: >/tmp/saving
	check "$depth sends of $entries entries or $inline inline bytes" shrinks "$depth" "$entries" "$inline"
	ktap_print_msg "$(</tmp/saving)"
done
finish
