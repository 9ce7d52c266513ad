# SPDX-License-Identifier: GPL-2.0
#
# Included by each suite's Makefile, after it has set TEST_PROGS and the like.

include ../kselftest.mk

CFLAGS += -O2 -Wall -Wextra -Werror -I../lib

include $(KSELFTEST)/lib.mk
