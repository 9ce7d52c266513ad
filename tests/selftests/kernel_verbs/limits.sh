#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The promises of Documentation/limits.rst, on the first card. $COMPLETIONS is the most with which
# to fill its largest CQ.
cd "$(dirname "$0")" || exit
. ../lib/lib.sh
. ./module.sh

begin
find_ends
load_kernel_verbs
for name in $(cases_of limits); do
	check_case "$name" "${ends[0]}" "${ends[0]}" "${COMPLETIONS:-}"
	sed '$d; s/^/# /' "$verbs/report"
done
finish
