# SPDX-License-Identifier: GPL-2.0

.PHONY: modules check

ifeq ($(KDIR),)
modules check:
	@scripts/env $(MAKE) --no-print-directory $@
else
OUTPUT ?= $(CURDIR)/build/module
kbuild = mkdir -p $(1) && $(MAKE) --no-print-directory -C $(KDIR) M=$(CURDIR) MO=$(1)

modules:
	$(call kbuild,$(OUTPUT)) modules

check:
	$(call kbuild,$(CURDIR)/build/check) TYPE_CHECK_ONLY=1 modules
endif
