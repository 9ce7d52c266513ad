# SPDX-License-Identifier: GPL-2.0
#
# Builds every folder that has a Makefile, and installs them as kselftest does.

checkout := $(realpath ../..)
BUILD ?= $(checkout)/build/selftests-objects
INSTALL_PATH ?= $(checkout)/build/selftests
SUITES ?= $(patsubst %/Makefile,%,$(wildcard */Makefile))
# Every suite uses the programs of lib and traffic, and some use others'.
used_by_faults := kernel_verbs lifecycle workloads
suites := $(sort lib traffic $(SUITES) $(foreach suite,$(SUITES),$(used_by_$(suite))))

include kselftest.mk

in_suite = $(MAKE) --no-print-directory --silent -C $(1) OUTPUT=$(BUILD)/$(1) KDIR=$(KDIR)

.PHONY: install run_tests $(suites)

install: $(suites)
	@rsync -a $(KSELFTEST)/run_kselftest.sh $(KSELFTEST)/kselftest $(INSTALL_PATH)/
	@cat $(BUILD)/*/tests.txt >$(INSTALL_PATH)/kselftest-list.txt

run_tests: install
	@$(INSTALL_PATH)/run_kselftest.sh $(addprefix -c ,$(filter-out lib,$(SUITES)))

$(suites):
	@mkdir -p $(BUILD)/$@
	@+$(call in_suite,$@) INSTALL_PATH=$(INSTALL_PATH)/$@ install
	@+$(call in_suite,$@) COLLECTION=$@ emit_tests >$(BUILD)/$@/tests.txt
