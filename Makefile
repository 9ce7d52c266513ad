# SPDX-License-Identifier: GPL-2.0

.PHONY: modules check

ifeq ($(KDIR),)
modules check:
	@scripts/env $(MAKE) --no-print-directory $@
else
kbuild = mkdir -p $(1) && $(MAKE) --no-print-directory -C $(KDIR) M=$(CURDIR) MO=$(CURDIR)/$(1)

modules:
	$(call kbuild,build/module) modules

check:
	$(call kbuild,build/check) TYPE_CHECK_ONLY=1 modules
endif
