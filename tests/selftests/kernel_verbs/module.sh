# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # lib.sh sets the rest.
#
# Drives the kernel_verbs module. Source it after lib.sh.

verbs_module=$(realpath "$(dirname "${BASH_SOURCE[0]}")")/kernel_verbs-$(uname -r).ko
verbs=/sys/kernel/debug/kernel_verbs

# The cases that the stock drivers are known to fail. Documentation/limits.rst says how.
declare -A stock_failures=(
	[ib_mthca]="inline_data invalidation_as_plain_send query_device"
	["ib_mthca MT25208"]=srq_maxima_are_exact
	["ib_mthca MT25204"]=srq_maxima_are_exact
	[mlx4_core]="inline_data query_device read_maximum_is_exact granted_within_bounds \
granted_can_be_passed_back query_agrees inline_granted_or_refused"
)

# Loads the module until the script ends.
load_kernel_verbs() {
	[[ -e $verbs_module ]] || ktap_exit_fail_msg "$verbs_module is not built"
	modprobe ib_core
	insmod "$verbs_module" || ktap_exit_fail_msg "cannot load $verbs_module"
	trap 'rmmod kernel_verbs' EXIT
}

# cases_of GROUP...
cases_of() {
	local group name
	while read -r group name; do
		[[ " $* " != *" $group "* ]] || echo "$name"
	done <"$verbs/cases"
}

# kernel_case CASE FROM_END TO_END [ARGUMENT...]
# Within a case: runs one of the module's, and prints its notes.
kernel_case() {
	echo "$*" >"$verbs/run"
	judge_report
}

judge_report() {
	local lines
	mapfile -t lines <"$verbs/report"
	printf '%s\n' "${lines[@]}"
	case ${lines[-1]} in
	pass) ;;
	skip*) skip "${lines[-1]#skip }" ;;
	*) return 1 ;;
	esac
}

# as_driver_should CASE END COMMAND...
# Within a case: COMMAND must pass, unless the driver of END is known to fail CASE. Then it must not.
as_driver_should() {
	local name=$1 driver chip report status=0
	driver=$(driver_of "${2%:*}")
	chip=$(<"/sys/class/infiniband/${2%:*}/hca_type")
	shift 2
	if [[ " ${stock_failures[$driver]:-} ${stock_failures[$driver $chip]:-} " != *" $name "* ]]; then
		"$@"
		return
	fi
	report=$("$@" 2>&1) || status=$?
	((status != case_skipped)) || skip "${report##*$'\n'}"
	((status)) || fail "$driver passes it now"
	xfail "$driver: ${report##*$'\n'}"
}

# check_case CASE FROM_END TO_END [ARGUMENT...]
check_case() {
	check "$1 $2 to $3" as_driver_should "$1" "$2" kernel_case "$@"
}

# hold_requests FROM_END TO_END
# Within a case: returns once sends and receives are outstanding on the card of FROM_END.
hold_requests() {
	echo "hold $1 $2" >"$verbs/run" &
	holder=$!
	wait_until is_holding
}

is_holding() {
	[[ $(<"$verbs/report") == holding ]] && return
	kill -0 "$holder" 2>/dev/null || fail "nothing is held: $(<"$verbs/report")"
	return 1
}

# After a fatal error on that card: the module was told once, each request was flushed once,
# and the QP could be drained and everything destroyed.
expect_held_requests_flushed() {
	wait "$holder"
	judge_report
}
