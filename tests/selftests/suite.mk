# SPDX-License-Identifier: GPL-2.0
#
# Included by each suite's Makefile, after it has set TEST_PROGS and the like.

include ../kselftest.mk

CFLAGS += -O2 -Wall -Wextra -Wno-missing-field-initializers -Werror -I../lib

# A program that uses lib/endpoint.h lists this among its prerequisites, and links -libverbs.
ENDPOINT := ../lib/cases.c ../lib/endpoint.c
MESSAGE := $(ENDPOINT) ../lib/message.c
LOCAL_HDRS += $(wildcard *.h ../lib/*.h)

include $(KSELFTEST)/lib.mk
