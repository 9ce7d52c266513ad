# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := commands.sh allocations.sh interrupts.sh takeover.sh nonsense.sh races.sh fatal.sh
TEST_PROGS += removal.sh link.sh processes.sh endurance.sh storage.sh shutdown.sh
TEST_GEN_PROGS_EXTENDED := careless lifetime random_verbs stop_machine
TEST_FILES := stock.sh users.sh victim.sh
LDLIBS += -libverbs -lpthread

include ../suite.mk

$(OUTPUT)/careless: $(MESSAGE) intercept.c
$(OUTPUT)/lifetime: ../lib/cases.c device.c
$(OUTPUT)/random_verbs: ../lib/cases.c device.c intercept.c mutate.c
