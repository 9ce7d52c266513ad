# SPDX-License-Identifier: GPL-2.0

include ../kselftest.mk

# Named for its kernel, so that those for several kernels can be installed side by side.
release := $(file <$(KDIR)/include/config/kernel.release)

TEST_PROGS := traffic.sh limits.sh shrinking.sh attributes.sh same_bytes.sh
TEST_FILES := module.sh compare.py allocated.csv ../../../Documentation/differences.csv
TEST_GEN_FILES := kernel_verbs-$(release).ko

include ../suite.mk

$(TEST_GEN_FILES): $(wildcard module/*)
	mkdir -p $(OUTPUT)/$(release)
	$(MAKE) -C $(KDIR) M=$(CURDIR)/module MO=$(OUTPUT)/$(release) modules
	strip --strip-debug -o $@ $(OUTPUT)/$(release)/kernel_verbs.ko
