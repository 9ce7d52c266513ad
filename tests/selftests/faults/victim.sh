# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Shared by the fault tests. The guest's last card is the victim. Its first runs the subnet manager,
# and shows that other cards go on. Each test runs one case, or with $ALL_CASES all of them. With
# $THOROUGH it also sweeps where it would take a sample.

. ../lib/lib.sh
. ./stock.sh

# What "within seconds" allows on a busy host. It is still below the stock drivers' command time-out.
promptly=40

begin_faults() {
	in_vm || skip_all "needs the virtual HCA"
	[[ ! -e /tmp/stuck ]] || skip_all "an earlier test has left the driver stuck"
	begin
	[[ -p /run/silence ]] || mkfifo /run/silence
	find_ends
	bystander=${ends[0]}
	end=${ends[-1]}
	device=${end%:*}
	address=$(pci_address_of "$device")
	card=$(card_of "$device")
	driver=$(driver_of "$device")
	model=$(stat_of .model)
	[[ $driver == rthca ]] || echo 0 >/proc/sys/kernel/panic_on_oops
}

# Starting a program costs an emulated CPU more than a short wait takes.
sleep() {
	read -rt "$1" <>/run/silence || true
}

is_thorough() {
	[[ -n ${THOROUGH:-} ]]
}

fault() {
	vhcactl --card "$card" fault "$@"
}

# stat_of FILTER: something from the victim's statistics, by jq.
stat_of() {
	vhcactl --card "$card" stats | jq --raw-output --compact-output ".[0] | $1"
}

# The rules that a card's lies or a process's abuse make a driver break. Stray DMA is never one.
excuse_complaints() {
	vhcactl expect --optional --except DMA ""
}

logged() {
	dmesg | grep -E -m 3 "$1" || [[ $(dmesg) =~ $1 ]] || fail "the log does not say: $1"
}

# within SECONDS COMMAND...: unlike timeout, it does not wait for one that cannot be killed.
within() {
	local limit=$1 job timer first status=0
	shift
	"$@" &
	job=$!
	sleep "$limit" &>/dev/null &
	timer=$!
	wait -n -p first "$job" "$timer" || status=$?
	[[ $first == "$job" ]] || { touch /tmp/stuck && fail "'$*' takes more than $limit s"; }
	kill -KILL "$timer"
	wait "$timer" 2>/dev/null || true
	return "$status"
}

tell_driver() {
	echo "$address" >"/sys/bus/pci/drivers/$driver/$1"
}

unbind() {
	within "$promptly" tell_driver unbind
}

# Fails if the probe does.
bind() {
	within "$patience" tell_driver bind
}

is_bound() {
	[[ -e /sys/bus/pci/devices/$address/driver ]]
}

# opensm ignores the traps of a link that flaps, and can then miss its last change for good.
next_sweep=0
ask_for_sweep() {
	((SECONDS >= next_sweep)) || return 0
	next_sweep=$((SECONDS + 5))
	kill -HUP "$(</run/opensm.pid)"
}

# The victim is there under its old name, and its ports are Active.
is_back() {
	local port state
	for port in 1 "${end#*:}"; do
		read -r state <"/sys/bus/pci/devices/$address/infiniband/$device/ports/$port/state" || return
		[[ $state != *@(INIT|ARMED) ]] || ask_for_sweep
		[[ $state == *ACTIVE ]] || return
	done 2>/dev/null
}

carries_traffic() {
	wait_until is_back
	within "$patience" ../traffic/payload "rc_send * to $end"
}

bystander_carries_traffic() {
	within "$patience" ../traffic/payload "rc_send $bystander to $bystander"
}

# After a failed probe or a removal the card has nothing of ours, and could not reach it.
is_let_go() {
	! is_bound || fail "the driver is still bound"
	expect_equal "[bus mastering, mapped bytes]" "$(stat_of '[.bus_master, .dma_mapped_bytes]')" '[false,0]'
}

probe_fails() {
	! bind || fail "the probe succeeded"
	is_let_go
}

# What the card and the kernel hold for processes.
holdings() {
	# A vector keeps the EQ that its first CQ gave it, and on InfiniHost the ring is a region.
	local rings=.eqs
	[[ $device != mlx4* ]] || rings=0
	stat_of ".objects | .regions -= $rings | del(.eqs)"
	echo >/proc/sys/vm/stat_refresh # Otherwise the counters lag by up to a second.
	awk '/^nr_foll_pin_acquired/ { pins += $2 } /^nr_foll_pin_released/ { pins -= $2 }
		END { print pins + 0, "pinned pages" }' /proc/vmstat
}

holds_only() {
	[[ $(holdings) == "$1" ]]
}

# is_given_back HOLDINGS
is_given_back() {
	local deadline=$((SECONDS + promptly))
	until holds_only "$1"; do
		((SECONDS < deadline)) || fail "$(holdings | xargs) are held, and were ${1//$'\n'/ }"
		sleep 0.2
	done
}

# Runs lifetime, in which a verb may fail. Sets `status`, and `failure` to the verb and its error.
try_verbs() {
	status=0
	failure=$(within "$patience" "$@") || status=$?
	((status == 0 || status == 3)) || fail "status $status: $failure"
}

# sweep STEP
# Calls STEP with 0, 1, 2... until it sets `site` to nothing. Else `site` says where the fault
# struck. Over sites that have been seen the stride doubles, and a new one is approached anew.
sweep() {
	local point=${FIRST_POINT:-0} stride=1 site
	local last=$((point - 1)) tried=()
	local -A seen=()
	while :; do
		if [[ ! -v 'tried[point]' ]]; then
			echo "at point $point"
			"$1" "$point"
			tried[point]=$site
		fi
		site=${tried[point]}
		if [[ -n $site && -n ${seen[$site]:-} ]]; then
			last=$point
			stride=$((stride < 128 ? 2 * stride : stride))
		elif ((point > last + 1)); then
			stride=1
		elif [[ -n $site ]]; then
			seen[$site]=1 last=$point stride=1
		else
			break
		fi
		point=$((last + stride))
	done
	((point)) || fail "the fault never struck"
	note "$point points, ${#seen[@]} sites, ${#tried[@]} runs"
}

# Within a case: adds a line to the report, even if it passes.
note() {
	echo "$*" >>/tmp/notes
}

# Leaves the victim bound and well for the next case.
restore() {
	fault clear
	[[ -e /sys/bus/pci/devices/$address ]] || echo 1 >/sys/bus/pci/rescan
	is_bound || bind
	wait_until is_back
}

show_state() {
	tail -n 12 <(dmesg) /run/opensm.log
	echo "the card's ports: $(stat_of '[.ports[].state]')"
	grep -s . "/sys/class/infiniband/$device"/ports/*/state
}

# Whatever else a case wants, neither the kernel nor the card may have objected.
judged() {
	local status reports
	dmesg --clear
	set +e
	trap - ERR
	(
		set -e
		deferred=()
		trap 'echo "status $? from: $BASH_COMMAND" >&2' ERR
		trap end_case EXIT
		"$@"
	)
	status=$?
	((status != 1)) || [[ $driver != rthca ]] || show_state
	reports=$(dmesg | grep -E -m 1 -o '(BUG[: ]|WARNING: |Oops|UBSAN: |DMAR: .*fault).*')
	[[ $reports != *@(BUG|Oops)* ]] || touch /tmp/stuck
	vhcactl expect-end || status=1
	[[ -n $reports ]] || reports=$(vhcactl complaints 2>&1 | head -n 1)
	[[ -z $reports ]] || fail "$reports"
	return "$status"
}

# trial FUNCTION ARGUMENT...: a case, named after them. $CASES is a pattern for
# FUNCTION[-ARGUMENT].
trial() {
	local name="$* on $model"
	# shellcheck disable=SC2053 # It is a pattern.
	[[ $1${2:+-$2} == ${CASES:-*} ]] || return 0
	if [[ -e /tmp/stuck ]]; then
		check "$name" skip "an earlier case has left the driver stuck"
		return
	fi
	check "$name" as_driver_is_known_to "$@"
	[[ ! -e /tmp/notes ]] || { sed 's/^/# /' /tmp/notes && rm /tmp/notes; }
	[[ ! -e /tmp/stuck ]] || return 0
	(restore) &>/tmp/restore.log && return
	touch /tmp/stuck
	[[ $driver != rthca ]] || check "$device is well again" fail "$(cat /tmp/restore.log && show_state)"
}

extra_trial() {
	[[ -z ${ALL_CASES:-}${THOROUGH:-} ]] || trial "$@"
}

# A test of which no case was chosen has passed nothing.
end_faults() {
	((KTAP_TESTNO > 1)) || skip_all "no case was chosen"
	finish
}
