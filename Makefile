# SPDX-License-Identifier: GPL-2.0
#
# Without KDIR, each target runs in the build environment, which sets it. See `make help`.

MAKEFLAGS += --no-print-directory

goals := modules check selftests run lint test soak bench docs deb
.PHONY: $(goals) modules_install clean help
.DEFAULT_GOAL := modules

MODULE_DIR := $(CURDIR)/build/module
kbuild = mkdir -p $(1) && $(MAKE) -C $(KDIR) M=$(CURDIR) MO=$(1)
checks = PYTHONPATH=scripts python3 -B -m checks $(if $(JOBS),--jobs $(JOBS)) $(if $(LIST),--list)
only = $(foreach pattern,$(ONLY),'$(pattern)')

ifeq ($(KDIR),)

# The environment starts clean, so the command line's variables are handed over by name.
settings := MODULE_DIR CLIPPY ONLY JOBS LIST HCA PARAMS SUITES FAMILY DRIVER STEPS PROFILE
$(goals):
	@scripts/env make $@ $(foreach name,$(settings),$(if $($(name)),$(name)='$($(name))'))

modules_install:
	$(error Say which kernel: make KDIR=/lib/modules/$(shell uname -r)/build modules modules_install)

else

modules:
	$(if $(wildcard $(KDIR)/rust/libkernel.rmeta),,$(error $(KDIR) has no Rust metadata. \
		Name a kernel tree that was built with CONFIG_RUST; for Debian's kernel, use `make deb`))
	@+$(call kbuild,$(MODULE_DIR)) modules

# The blacklist keeps the module's aliases from racing the stock driver's at boot.
modules_install: | $(filter modules,$(MAKECMDGOALS))
	@install -D -m 644 -t $(INSTALL_MOD_PATH)/lib/modprobe.d scripts/package/boot/rthca-blacklist.conf
	@+$(call kbuild,$(MODULE_DIR)) modules_install

check:
	@+$(call kbuild,$(CURDIR)/build/check$(if $(CLIPPY),-clippy)) TYPE_CHECK_ONLY=1 modules

selftests:
	@$(MAKE) -C tests/selftests install

HCA ?= arbel
PARAMS ?= log_num_qp=14 log_num_cq=14 log_num_mpt=15
run: selftests
	@scripts/vm --hca $(HCA) --params '$(PARAMS)' -- build/selftests/lib/tour.sh

lint:
	@$(checks) test lint

test soak:
	@$(checks) $@ $(only)

bench:
	@$(MAKE) -C tests/bench

deb:
	@scripts/package/build-debs

docs:
	@sphinx-build --quiet --fail-on-warning --keep-going Documentation build/docs
	@echo "The manual is in build/docs/index.html"

endif

clean:
	rm -rf build target

help:
	@echo 'make                  build build/module/rthca.ko for the stock kernel'
	@echo 'make KDIR=DIR         build it for another kernel; add modules_install to install it'
	@echo 'make run              boot a guest, load the driver, move data [HCA=MODEL PARAMS="A=1"]'
	@echo 'make test             lint, host tests and guest selftests [ONLY=PATTERN JOBS=N LIST=1]'
	@echo 'make soak             the long runs, with the same settings'
	@echo 'make bench            measure rthca beside the stock drivers [FAMILY=A DRIVER=B STEPS=C]'
	@echo 'make deb              build the Debian packages in build/'
	@echo 'make lint             formatters, linters and the manual'
	@echo 'make check            type-check the module [CLIPPY=1]'
	@echo 'make selftests        install the selftests in build/selftests [SUITES="A B"]'
	@echo 'make docs             build the manual in build/docs'
	@echo 'make clean            remove what was built; the environment stays'
