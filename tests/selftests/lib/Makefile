# SPDX-License-Identifier: GPL-2.0

TEST_PROGS_EXTENDED := tour.sh
TEST_FILES := lib.sh

include ../suite.mk
