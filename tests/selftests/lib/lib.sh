# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Shared by the selftests. A test sources this, calls `check` for each case, and then `finish`.

# shellcheck source=/dev/null
. "$(dirname "${BASH_SOURCE[0]}")/../kselftest/ktap_helpers.sh"
shopt -s nullglob

# Far more than anything needs, since an emulated guest may share its host.
patience=120

begin() {
	((EUID == 0)) || skip_all "needs root"
	ktap_print_header
}

skip_all() {
	ktap_skip_all "$@"
	exit "$KSFT_SKIP"
}

finish() {
	ktap_set_plan $((KTAP_TESTNO - 1))
	ktap_finished
}

# check NAME COMMAND...
# One case. COMMAND runs in a subshell that stops at its first failure and then ends the jobs
# that it started. Its output is shown only if it fails.
check() {
	local name=$1 log status
	shift
	log=/tmp/selftest.$$.log
	(
		set -eE -o pipefail
		trap 'echo "status $? from: $BASH_COMMAND" >&2' ERR
		trap end_case EXIT
		"$@"
	) &>"$log" </dev/null
	status=$?
	case $status in
	0) ktap_test_pass "$name" ;;
	"$case_skipped") __ktap_test ok "$name" "SKIP $(tail -n 1 "$log")" && ((++KTAP_CNT_SKIP)) ;;
	"$case_xfailed") __ktap_test ok "$name" "XFAIL $(tail -n 1 "$log")" && ((++KTAP_CNT_XFAIL)) ;;
	*)
		tail -n 60 "$log" | sed 's/^/# | /'
		ktap_test_fail "$name"
		;;
	esac
	rm -f "$log"
}

# No tool exits with these, so a failure cannot pass for a skip.
case_skipped=204
case_xfailed=202

# Within a case: ends it as skipped, as an expected failure, or as failed, with the reason.
skip() {
	echo "$*"
	exit "$case_skipped"
}

xfail() {
	echo "$*"
	exit "$case_xfailed"
}

fail() {
	echo "$*" >&2
	exit 1
}

# Within a case: runs a command when the case ends. The last one given runs first.
deferred=()
defer() {
	deferred=("${*@Q}" "${deferred[@]}")
}

end_case() {
	local command job
	set +e
	trap - ERR
	for job in $(jobs -pr); do
		kill "$job"
	done &>/dev/null
	for command in "${deferred[@]}"; do
		eval "$command"
	done &>/dev/null
}

# expect_equal WHAT ACTUAL EXPECTED
expect_equal() {
	[[ $2 == "$3" ]] || fail "$1 is '$2', not '$3'"
}

# Repeats a command until it succeeds.
wait_until() {
	local deadline=$((SECONDS + patience))
	until "$@"; do
		((SECONDS < deadline)) || fail "timed out waiting until: $*"
		sleep 0.1
	done
}

in_vm() {
	[[ -n ${VM_NODE:-} ]]
}

# driver_of DEVICE: the name of its PCI driver.
driver_of() {
	basename "$(readlink "/sys/class/infiniband/$1/device/driver")"
}

# Sets `ends` to an Active DEVICE:PORT of each card: the first port of the first card and the
# last of the others. A lone card gives all its ports. lib/endpoint.c chooses the same way.
find_ends() {
	local cards=() card port active
	# udev renames the devices of a real machine, so only the driver tells which are ours.
	for card in /sys/class/infiniband/{mthca,mlx4_,ib}*; do
		[[ ! $(driver_of "${card##*/}") =~ ^(rthca|ib_mthca|mlx4_core)$ ]] || cards+=("$card")
	done
	ends=()
	for card in "${cards[@]}"; do
		active=()
		for port in "$card"/ports/*; do
			[[ $(<"$port/state") != *ACTIVE || $(<"$port/link_layer") != InfiniBand ]] ||
				active+=("${card##*/}:${port##*/}")
		done
		if ((${#cards[@]} == 1 || ${#active[@]} == 0)); then
			ends+=("${active[@]}")
		else
			ends+=("${active[${#ends[@]} ? -1 : 0]}")
		fi
	done
	((${#ends[@]})) && return
	# In a guest the cards are known to be there.
	! in_vm || ktap_exit_fail_msg "no port is Active"
	skip_all "needs an InfiniHost or ConnectX card with an Active port"
}

# for_each_pair COMMAND...: appends two ends; the first with itself, then each with each other.
for_each_pair() {
	local first second
	"$@" "${ends[0]}" "${ends[0]}"
	for ((first = 0; first < ${#ends[@]}; first++)); do
		for ((second = first + 1; second < ${#ends[@]}; second++)); do
			"$@" "${ends[first]}" "${ends[second]}"
		done
	done
}

listens_on() {
	local pattern
	printf -v pattern ':%04X 0*:0000 0A' "$1"
	grep -qs "$pattern" /proc/net/tcp /proc/net/tcp6
}

# pingpong TOOL SERVER_END CLIENT_END ARGUMENT...
# Runs both sides of one of libibverbs' examples or of perftest.
pingpong() {
	local tool=$1 server=$2 client=$3 port=$((18000 + RANDOM % 10000)) job
	shift 3
	timeout "$patience" "$tool" -d "${server%:*}" -i "${server#*:}" -p "$port" "$@" >/dev/null &
	job=$!
	wait_until server_settled "$job" "$port"
	timeout "$patience" "$tool" -d "${client%:*}" -i "${client#*:}" -p "$port" "$@" 127.0.0.1
	wait "$job"
}

server_settled() {
	listens_on "$2" || ! kill -0 "$1" 2>/dev/null
}

# pci_address_of DEVICE
pci_address_of() {
	basename "$(readlink "/sys/class/infiniband/$1/device")"
}

# Prints the PCI address of each card, in order.
pci_cards() {
	local device
	for device in /sys/bus/pci/devices/*; do
		[[ $(<"$device/vendor") != 0x15b3 ]] || echo "${device##*/}"
	done
}

# card_of DEVICE: its number for vhcactl and hotplug.
card_of() {
	pci_cards | awk -v address="$(pci_address_of "$1")" '$0 == address { print NR - 1 }'
}

# counter_of DEVICE NAME: one of vhca's counters.
counter_of() {
	vhcactl --card "$(card_of "$1")" stats | jq --exit-status ".[0].counters.$2"
}

# netdev_of END: its IPoIB interface.
netdev_of() {
	local netdev
	for netdev in "/sys/class/infiniband/${1%:*}"/device/net/*; do
		[[ -e $netdev/parent ]] || (($(<"$netdev/dev_port") + 1 != ${1#*:})) ||
			{ echo "${netdev##*/}" && return; }
	done
	fail "$1 has no IPoIB interface"
}
