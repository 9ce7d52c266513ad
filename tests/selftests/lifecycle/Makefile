# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := recipe.sh unbind.sh reload.sh ethernet.sh
TEST_GEN_PROGS_EXTENDED := holder
LDLIBS += -libverbs

include ../suite.mk

$(TEST_GEN_PROGS_EXTENDED): $(ENDPOINT)
