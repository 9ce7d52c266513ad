#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Allocations that fail. All but the first case need a kernel with fault injection.
cd "$(dirname "$0")" || exit
. ./victim.sh
. ../kernel_verbs/module.sh

injectors=(/sys/kernel/debug/fail{slab,_page_alloc})

# Pinning fails at each page in turn.
locked_memory() {
	local pages=0 status=3 failure before
	chmod 666 /dev/infiniband/uverbs*
	./lifetime "$device"
	before=$(holdings)
	while ((status)); do
		((pages += pages < 8 || ${#THOROUGH} ? 1 : 8))
		try_verbs prlimit --memlock=$((pages << 12)) setpriv --reuid 65534 ./lifetime "$device"
		((status == 0)) || [[ $failure == *ENOMEM ]] || fail "$failure, not ENOMEM"
	done
	((pages > 4)) || fail "the limit had no effect"
	is_given_back "$before"
}

# set_injectors NAME VALUE...
set_injectors() {
	local injector
	while (($#)); do
		for injector in "${injectors[@]}"; do
			[[ ! -e $injector/$1 ]] || echo "$2" >"$injector/$1"
		done
		shift 2
	done
}

# aim_at_driver DEPTH MLX4_MODULE: only allocations whose last DEPTH callers include it can fail.
aim_at_driver() {
	local module=${driver/mlx4_core/$2} start
	[[ -d ${injectors[0]} ]] || fail "the kernel has no fault injection"
	start=$(<"/sys/module/$module/sections/.text")
	defer set_injectors probability 0
	set_injectors ignore-gfp-wait N ignore-gfp-highmem N min-order 0 verbose 2 times -1 \
		verbose_ratelimit_interval_ms 0 stacktrace-depth "$1" require-start "$start" \
		require-end "$(printf '%#x' $((start + $(<"/sys/module/$module/coresize"))))"
	# The traces are for the sweep, and would crawl through the serial port.
	defer dmesg --console-level 7
	dmesg --console-level 5
}

# spare PATTERN: no allocation fails that is called from the span of those kernel symbols.
spare() {
	local start end
	read -r start end < <(sort /proc/kallsyms | grep -A 1 -E "$1" | sed -n '1p;$p' | cut -d ' ' -f 1 | xargs)
	[[ -n $end ]] || fail "no symbol matches $1"
	defer set_injectors reject-start 0 reject-end 0
	set_injectors reject-start "0x$start" reject-end "0x$end"
}

# mark_caches 0|1 NAME...: with cache-filter, only those that are marked can fail.
mark_caches() {
	local name
	for name in "${@:2}"; do
		echo "$1" >"/sys/kernel/slab/$name/failslab"
	done
}

# kmemleak would add a silent point after each real one, and a sweep's strides could meet only those.
# The kernel overlooks a failure to make an interrupt's files in /proc, and warns as it removes them.
spare_bookkeeping() {
	local caches=(/sys/kernel/slab/*)
	defer set_injectors cache-filter N
	defer mark_caches 0 "${caches[@]##*/}"
	mark_caches 1 "${caches[@]##*/}"
	mark_caches 0 kmemleak_object proc_dir_entry
	set_injectors cache-filter Y
}

# The driver's calls that led to the allocation that failed; below them, all failures look alike to
# it. An allocation that asks for no warning leaves no trace, but for the driver's message.
failed_site() {
	dmesg --syslog --read-clear --notime | sed -n "/^ [a-zA-Z_].*\[${driver}[] ]/p; /failed/p"
}

bind_short_of_memory() {
	local task=/proc/$BASHPID/fail-nth
	echo "$1" >"$task"
	tell_driver bind 2>/tmp/error || true
	echo "$(<"$task")" >/tmp/left
}

probe_step() {
	within "$patience" bind_short_of_memory $(($1 + 1))
	site=
	(($(</tmp/left))) || site="at $(failed_site)"
	if is_bound; then unbind; else
		[[ $(</tmp/error) == *"Cannot allocate memory" ]] || note "at $1: $(</tmp/error)"
	fi
	is_let_go
}

probe_allocations() {
	unbind
	aim_at_driver 12 mlx4_core
	spare_bookkeeping
	sweep probe_step
	bind
	carries_traffic
}

verb_allocations() {
	local before
	before=$(holdings)
	aim_at_driver 16 mlx4_ib
	spare_bookkeeping
	set_injectors verbose 0
	./lifetime "$device" short-of-memory | tee /tmp/points
	note "$(tail -n 1 /tmp/points)"
	is_given_back "$before"
	carries_traffic
}

# refuse_pages ORDER: that one and all above it.
refuse_pages() {
	aim_at_driver 32 mlx4_core
	set_injectors verbose 0 min-order "$1"
	echo 100 >"${injectors[1]}/probability"
}

everything_works() {
	carries_traffic
	./lifetime "$device"
	kernel_case qp_maxima_work "$end" "$end"
}

# KASAN pads an object of one page to two, so the heap has a case of its own.
single_pages_only() {
	unbind
	refuse_pages 1
	spare ' [tT] (new_slab|allocate_slab|___kmalloc_large_node)$'
	bind || fail "the probe fails"
	everything_works
}

small_objects_only() {
	unbind
	refuse_pages 2
	defer set_injectors cache-filter N
	defer mark_caches 0 kmalloc-8k
	mark_caches 1 kmalloc-8k
	set_injectors cache-filter Y probability 100
	# The core's own device, and its tables of a port's files, are larger than a page.
	spare ' [tT] .*\[ib_core\]$'
	bind || fail "the probe fails"
	set_injectors reject-start 0 reject-end 0
	everything_works
}

begin_faults
trial locked_memory
if [[ -d ${injectors[0]} ]]; then
	load_kernel_verbs
	trial single_pages_only
	trial small_objects_only
	trial verb_allocations
	trial probe_allocations
fi
end_faults
