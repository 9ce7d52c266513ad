# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := agreement.sh parameters.sh files.sh limits.sh random.sh defaults.sh pair.sh crash.sh
TEST_GEN_PROGS_EXTENDED := exhaust
TEST_FILES := common.sh agreement.jq
LDLIBS += -libverbs

include ../suite.mk
