# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := use.sh report.sh

include ../suite.mk
