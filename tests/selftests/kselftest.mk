# SPDX-License-Identifier: GPL-2.0
#
# Finds the kernel's kselftest framework. Set KSELFTEST if KDIR has no full source behind it.

KDIR ?= /lib/modules/$(shell uname -r)/build
KSELFTEST ?= $(realpath $(firstword $(wildcard $(KDIR)/source $(KDIR))))/tools/testing/selftests

ifeq ($(wildcard $(KSELFTEST)/lib.mk),)
$(error $(KSELFTEST) has no lib.mk; set KSELFTEST to tools/testing/selftests of a kernel's source)
endif
