#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# rdma-core's own tests, on the stock driver and then on rthca, which must pass all that it passes.
# PYVERBS holds patterns that choose the tests.
cd "$(dirname "$0")" || exit
. ./peer.sh

read -ra patterns <<<"$PYVERBS"

run_on() {
	load-driver "$1"
	fabric-up
	find_ends
	# The tests of the connection manager need an address.
	configure_ipoib "${ends[0]}" "$client_ip"
	./pyverbs_cases.py "${ends[0]}" "${patterns[@]}" >"/tmp/pyverbs.$1"
	[[ -s /tmp/pyverbs.$1 ]] || fail "no test ran"
	fabric-up --stop
	rmmod "${@:2}"
}

compare() {
	local name=$1 ours=$2 detail=$3 theirs
	read -r _ theirs _ < <(grep "^$name " /tmp/pyverbs.stock)
	case $theirs:$ours in
	*:passed) ;;
	passed:*) fail "$ours, but passed on the stock driver: $detail" ;;
	*:skipped) skip "$detail" ;;
	*) fail "$theirs on the stock driver, and failed on rthca: $detail" ;;
	esac
}

[[ -n ${PYVERBS:-} && ! -d /sys/module/rthca ]] || skip_all "needs PYVERBS, and a guest with --driver none"
begin
load-driver stock
device=$(ls /sys/class/infiniband)
stock_modules=(ib_mthca)
[[ $device == mthca* ]] || stock_modules=(mlx4_ib mlx4_core)
check "the tests run on the stock driver" run_on stock "${stock_modules[@]}"
check "the tests run on rthca" run_on rthca rthca
while read -r name outcome detail; do
	check "$name" compare "$name" "$outcome" "$detail"
done </tmp/pyverbs.rthca
for driver in stock rthca; do
	ktap_print_msg "$driver: $(cut -d ' ' -f 2 "/tmp/pyverbs.$driver" | sort | uniq -c | xargs)"
done
finish
