# SPDX-License-Identifier: GPL-2.0
#
# Builds the benchmark and runs it, for `make bench`. See Documentation/performance.rst.

checkout := $(realpath ../..)
programs := $(checkout)/build/bench/programs
lib := ../selftests/lib

include ../selftests/kselftest.mk

CFLAGS += -O2 -Wall -Wextra -Wno-missing-field-initializers -Werror -D_GNU_SOURCE
CFLAGS += -I$(lib) -I$(KSELFTEST)

.PHONY: run module meter

run: module meter $(programs)/user_verbs
	@cd $(checkout) && PYTHONPATH=tests/bench python3 -B -m compare $(if $(JOBS),--jobs $(JOBS)) \
		$(if $(FAMILY),--families $(FAMILY)) $(if $(DRIVER),--drivers $(DRIVER)) \
		$(if $(STEPS),--steps $(STEPS)) $(if $(PROFILE),--profile '$(PROFILE)')

module: | $(programs)
	@$(MAKE) --silent -C $(KDIR) M=$(CURDIR)/module MO=$(programs) modules
	@strip --strip-debug -o $(programs)/stripped.ko $(programs)/verbs_bench.ko
	@$(MAKE) --silent -C $(checkout) selftests SUITES=lib

meter:
	@cargo build --quiet --release --package meter

$(programs)/user_verbs: user_verbs.c $(wildcard $(lib)/*.[ch]) | $(programs)
	@$(CC) $(CFLAGS) -o $@ $< $(lib)/cases.c $(lib)/endpoint.c -libverbs -libmad

$(programs):
	@mkdir -p $@
