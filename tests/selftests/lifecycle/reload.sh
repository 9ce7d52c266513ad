#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Twenty loads and unloads leave no memory and no DMA mapping behind.
# The guest needs --iommu and slub_debug=FZPU; scripts/vm itself fails on any warning.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh

cycles=20
driver=${DRIVER:-rthca}
case $driver in
rthca) modules=(rthca) ;;
*) modules=(mlx4_ib mlx4_core ib_mthca) ;;
esac

# Live objects with a frame of the driver in their stack; a bare address, once it is unloaded.
# The kernel keeps freed bus and vmalloc addresses for reuse, so those have measures of their own.
slab_objects() {
	sync
	echo 3 >/proc/sys/vm/drop_caches
	find /sys/kernel/debug/slab -name alloc_traces ! -path '*/iommu_iova*' ! -path '*/vmap_area/*' \
		-exec cat {} + | awk '
		/^ *[0-9]+ / { count = $1 }
		/0xffffffff[a-f][0-9a-f]+( |$)|\[(rthca|ib_mthca|mlx4_[a-z]*)\]/ { total += count; count = 0 }
		END { print total + 0 }'
}

vmalloc_areas() {
	grep -cE ' 0xffffffff[a-f][0-9a-f]+ |\[(rthca|ib_mthca|mlx4_[a-z]*)\]' /proc/vmallocinfo || true
}

mapped_bytes() {
	vhcactl stats | jq --exit-status '[.[].dma_mapped_bytes] | add'
}

declare -A measured
measure() {
	local kind
	for kind in slab_objects vmalloc_areas mapped_bytes; do
		measured[$kind.$1]=$("$kind")
	done
}

use() {
	fabric-up
	../traffic/payload 'rc_srq *'
	fabric-up --stop
}

cycle() {
	load-driver "$driver"
	expect_equal "the number of devices" "$(find /sys/class/infiniband -mindepth 1 | wc -l)" "$card_count"
	"$@"
	modprobe --remove "${modules[@]}"
}

all_cycles() {
	local round
	for ((round = 1; round < cycles; round++)); do
		cycle true
	done
	cycle use
}

# is_given_back KIND SLACK. A measure that does not see the loaded driver proves nothing.
is_given_back() {
	local before=${measured[$1.before]} loaded=${measured[$1.loaded]} after=${measured[$1.after]}
	((loaded > before + $2)) || fail "$loaded while loaded, and $before unloaded"
	((after <= before + $2)) || fail "$before before, and $after after"
}

in_vm || skip_all "unloads the driver, so it runs only in a guest"
grep -q 'slub_debug=FZPU' /proc/cmdline || skip_all "needs slub_debug=FZPU"
grep -q 'intel_iommu=on' /proc/cmdline || skip_all "needs --iommu"
begin
card_count=$(pci_cards | wc -l)

# The first round fills the kernel's own caches.
load-driver "$driver"
check "the driver works" use
measure loaded
modprobe --remove "${modules[@]}"
measure before
check "$cycles loads and unloads" all_cycles
measure after
for kind in slab_objects vmalloc_areas mapped_bytes; do
	ktap_print_msg "$kind: ${measured[$kind.loaded]} loaded, ${measured[$kind.before]} before," \
		"${measured[$kind.after]} after"
done

# The kernel's caches come and go, but a leak would leave an object for each round.
check "no slab object is left" is_given_back slab_objects $((cycles - 1))
check "no vmalloc area or BAR map is left" is_given_back vmalloc_areas 0
check "no DMA mapping is left" is_given_back mapped_bytes 0
finish
