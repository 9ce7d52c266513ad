# SPDX-License-Identifier: GPL-2.0

TEST_GEN_PROGS := payload events
TEST_PROGS := names.sh corruption.sh interrupts.sh tools.sh ipoib.sh
LDLIBS += -libverbs -libumad

include ../suite.mk

$(OUTPUT)/events: $(MESSAGE)
$(OUTPUT)/payload: $(ENDPOINT) group.c
