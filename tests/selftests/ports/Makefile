# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := show.sh held.sh fabric.sh
TEST_FILES := common.sh

include ../suite.mk
