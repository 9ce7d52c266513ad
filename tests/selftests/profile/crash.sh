#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# A crash kernel gets a small profile by itself, and can still move data.
cd "$(dirname "$0")" || exit
. ./common.sh

is_small() {
	expect_profile "$1" num_qp=2048 num_cq=512 num_mpt=4096
	expect_equal "what decided num_qp" "$(<"$reports/$1/decided_by/log_num_qp")" crash-kernel
}

[[ $(</proc/cmdline) == *elfcorehdr=* ]] || skip_all "needs a crash kernel"
begin
for card in "$driver"/*:*; do
	check "${card##*/} has a small profile" is_small "${card##*/}"
done
check "the cards carry traffic" ../traffic/payload 'rc_send *'
finish
