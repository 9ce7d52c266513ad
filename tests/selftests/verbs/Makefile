# SPDX-License-Identifier: GPL-2.0

TEST_GEN_PROGS := queues regions
TEST_PROGS := management.sh inspection.sh
LDLIBS += -libverbs

include ../suite.mk

$(TEST_GEN_PROGS): $(MESSAGE)
