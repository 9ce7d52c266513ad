# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # `run` and lib.sh set the rest.
#
# The steps of the benchmark. Each stops the run if a result is wrong.

# fact LABEL MEASURE VALUE [DIVISOR]
fact() {
	printf '%s\t%s\t%s\t%s\n' "$1" "$2" "$3" "${4:-1}" >>"$RESULTS/facts"
}

# in_kernel CASE [ARGUMENT...]: runs a case of the module, and sets `notes`.
in_kernel() {
	echo "$1 ${ends[0]} ${ends[-1]} ${*:2}" >/sys/kernel/debug/verbs_bench/run
	mapfile -t notes </sys/kernel/debug/verbs_bench/report
	[[ ${notes[-1]} == pass ]] || fail "$1: ${notes[*]}"
}

in_process() {
	local report
	report=$("$programs/user_verbs" "$1 ${ends[0]} to ${ends[-1]}") || fail "$report"
}

# timed LABEL COMMAND...
timed() {
	local start=${EPOCHREALTIME/./}
	"${@:2}"
	fact "$1" seconds $((${EPOCHREALTIME/./} - start)) 1000000
}

# One sweep, so that no subnet manager runs beside a measurement.
sweep() {
	OSM_CACHE_DIR=/run OSM_TMP_DIR=/run opensm --once --log_file /run/opensm.log --timeout 2000 \
		"$@" >/run/opensm.out
}

# Prints the KiB that are neither free nor a process's nor a file's.
kernel_memory() {
	sleep 1 # Some memory is freed late.
	echo 1 >/proc/sys/vm/stat_refresh
	awk '$1 == "managed" { pages += $2 } $1 == "count:" { pages -= $2 }
		FILENAME ~ /vmstat/ && $1 ~ /^nr_(free|file|anon)_pages$/ { pages -= $2 }
		END { print pages * 4 }' /proc/zoneinfo /proc/vmstat
}

all_registered() {
	local devices=(/sys/class/infiniband_verbs/uverbs*)
	((${#devices[@]} == ${#cards[@]}))
}

load_without_binding() {
	mapfile -t cards < <(pci_cards)
	echo 0 >/sys/bus/pci/drivers_autoprobe
	# shellcheck disable=SC2086 # Words.
	load-driver "$driver" ${PARAMS:-}
	echo 1 >/sys/bus/pci/drivers_autoprobe
}

bind_cards() {
	local card
	for card in "${cards[@]}"; do
		echo "$card" >/sys/bus/pci/drivers_probe
	done
	wait_until all_registered
}

# Nothing reads a port's state until the count is over, since that costs a stock driver commands.
step_probe() {
	local before limit value
	load_without_binding
	note-commands probe 0
	kernel_memory >/dev/null
	before=$(kernel_memory)
	timed probe bind_cards
	fact probe kibibytes $(($(kernel_memory) - before))
	sweep
	note-commands probe 1

	find_ends
	((${#ends[@]} > 1)) || fail "only ${ends[*]} is Active"
	vhcactl stats >"$RESULTS/cards.json"
	while read -r limit value; do
		# ib_mthca counts QP0 and QP1 of both ports among those that it offers.
		[[ $limit != max_qp: || ! -d /sys/module/ib_mthca ]] || value=$((value - 4))
		[[ $limit != max_@(qp|cq|mr|srq|pd|mcast_grp): ]] || fact limits "${limit%:}" "$value"
	done < <(ibv_devinfo --verbose --ib-dev "${ends[0]%:*}")
	in_kernel calibrate
}

step_post_send() {
	in_kernel post_send
}

step_post_recv() {
	in_kernel post_recv
}

step_poll() {
	in_kernel poll_empty
	in_kernel poll_receives
	in_kernel poll_sends
}

step_paths() {
	in_kernel footprint
	in_kernel interrupt
	in_kernel two_cpus
}

step_registration() {
	echo 2 >/proc/sys/vm/nr_hugepages
	in_process one_page
	in_process small_pages
	in_process huge_pages
}

step_objects() {
	in_kernel objects
	in_process mads
}

step_churn() {
	in_kernel use_qp_numbers 4200
	in_process qp_churn
}

# query_after_sweep LID PREFIX PKEY
query_after_sweep() {
	local guid
	guid=$(<"/sys/class/infiniband/${ends[0]%:*}/ports/${ends[0]#*:}/gids/0")
	guid=${guid:20}
	echo "0x${guid//:/} $1 $1" >/run/guid2lid
	echo "Default=0x7fff:ALL=full; Other=$3:ALL=full;" >/run/partitions.conf
	sweep --subnet_prefix "$2" --Pconfig /run/partitions.conf
	sleep 0.5 # The core reads the tables again after an event.
	note-commands queries 0
	in_kernel queries
	note-commands queries 1
	expect_equal "the port's LID, prefix and second P_Key" "${notes[0]}" "$*"
}

step_queries() {
	query_after_sweep 0x40 0xfec0000000000001 0x8041
	query_after_sweep 0x50 0xfe80000000000000 0x8042
}

# Post and poll run in the provider library, so this only shows that nothing holds them back.
step_perftest() {
	local tool report
	for tool in ib_write_bw ib_read_bw; do
		report=$(pingpong "$tool" "${ends[@]}" --CPU-freq --size 65536 --iters 2000 --output bandwidth)
		fact "perftest/$tool" MiB/s "${report##*[[:space:]]}"
	done
}

unload() {
	rmmod "${modules[@]}"
}

step_unload() {
	local module
	modules=()
	for module in rthca ib_mthca mlx4_ib mlx4_core; do
		[[ ! -d /sys/module/$module ]] || modules+=("$module")
	done
	sleep 2 # ib_mthca oopses if it goes while the core still has a port's event to handle.
	note-commands unload 0
	timed unload unload
	note-commands unload 1
}

load_and_bind() {
	load-driver "$driver"
	wait_until all_registered
}

# After `unload`, so that the modules are in the page cache.
step_reload() {
	timed "load with ${#cards[@]} cards" load_and_bind
}

step_scale() {
	in_kernel scale 100000
}
