#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Module parameters: what is refused, what is adjusted, and what reads back.
cd "$(dirname "$0")" || exit
. ./common.sh

# is_refused WORDS MESSAGE
is_refused() {
	dmesg --clear
	# shellcheck disable=SC2086 # Several words.
	! modprobe rthca $1 || fail "the module loaded"
	expect_logged "$2"
}

# reads_back NAME=VALUE...
reads_back() {
	local word
	for word; do
		expect_equal "${word%=*}" "$(<"/sys/module/rthca/parameters/${word%=*}")" "${word#*=}"
	done
}

count_is_rounded() {
	expect_profile "$(card_in arbel)" num_qp=65536
	expect_logged "num_qp=50000 is rounded up to a power of two: 65536"
	reads_back num_qp=65536 log_num_qp=16
}

vendor_name_works() {
	expect_profile "$(card_in arbel)" rdb_per_qp=32
	reads_back log_rdmarc_per_qp=5 log_rdb_per_qp=5 rdb_per_qp=32
}

is_adjusted() {
	local card
	card=$(card_in arbel)
	expect_profile "$card" num_srq=1024 num_cq=256
	expect_equal "the lines about log_num_srq" "$(dmesg | grep -c "$card: log_num_srq")" 1
	expect_logged "$card: log_num_srq=20 is above the firmware's limit; using 10"
	expect_logged "$card: log_num_cq=2 leaves no room beside the entries reserved for firmware and driver; using 8"
	reads_back log_num_srq=20 log_num_cq=2
}

defaults_are_real() {
	expect_profile "$(card_in arbel)" num_mcg=8192
	reads_back log_num_mcg=13 num_mcg=8192 log_uarc_size=18 log_num_mtt=auto log_num_mpt=auto log_num_uar=auto
}

uses_intx() {
	local vectors=("/sys/bus/pci/devices/$(card_in arbel)"/msi_irqs/*)
	expect_equal "the number of MSI-X vectors" "${#vectors[@]}" 0
}

all_are_described() {
	expect_equal "what modinfo describes" "$(modinfo --parameters rthca | sed -n 's/:.\{20,\}//p' | sort)" \
		"$(find /sys/module/rthca/parameters -type f -printf '%f\n' | sort)"
}

all_are_in_the_manual() {
	local name
	for name in $(modinfo --parameters rthca ib_mthca mlx4_core mlx4_ib | sed -n 's/^\(\w*\):.*/\1/p'); do
		grep -qF "\`\`$name\`\`" "$VM_CHECKOUT/Documentation/parameters.rst" || fail "$name is missing"
	done
}

begin_in_guest
unload
check "a word is refused" is_refused log_num_qp=many "log_num_qp=many: the value must be an unsigned number"
check "a negative number is refused" is_refused log_num_cq=-1 "log_num_cq=-1: the value must be"
check "a count as a log2 is refused" is_refused log_num_mtt=65536 "log_num_mtt=65536: the value is a log2"
check "a name alone is refused" is_refused log_num_uar "log_num_uar"
check "two values are refused" is_refused "num_qp=1024 log_num_qp=12" "log_num_qp=12 conflicts with num_qp=1024"

reload num_qp=50000 log_num_qp=16 num_qp=50000 log_rdmarc_per_qp=5 log_num_srq=20 log_num_cq=2 log_num_mcg=0 msi_x=0
check "num_qp=50000 gives 65536" count_is_rounded
check "the vendor's name works" vendor_name_works
check "values out of range are adjusted" is_adjusted
check "defaults read back as they are" defaults_are_real
check "msi_x=0 uses INTx" uses_intx
check "modinfo describes every parameter" all_are_described
check "the manual has every parameter, and the stock drivers'" all_are_in_the_manual
finish
