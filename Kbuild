# SPDX-License-Identifier: GPL-2.0

# One-line wrappers of inline functions and macros, beside the Rust that calls them.
helpers := $(sort $(patsubst $(src)/%,%,$(shell find $(src)/drivers -name '*helpers.c')))

ccflags-y += -I$(src)/include -I$(src)/drivers -Wno-missing-prototypes -Wno-missing-declarations

ifdef TYPE_CHECK_ONLY
always-y := rthca.rmeta
else
obj-m := rthca.o
rthca-y := drivers/rthca/rthca.o $(helpers:.c=.o)
endif

$(obj)/drivers/rthca/rthca.o $(obj)/rthca.rmeta: $(obj)/bindings.rs
export RTHCA_BINDINGS := $(abspath $(obj))/bindings.rs
targets += bindings.rs

quiet_cmd_type_check = $(RUSTC_OR_CLIPPY_QUIET) $@
      cmd_type_check = $(rust_common_cmd) --emit=metadata=$@ $<

$(obj)/rthca.rmeta: private part-of-module := y
$(obj)/rthca.rmeta: $(src)/drivers/rthca/rthca.rs FORCE
	$(call cmd,type_check)

# libclang does not know all of gcc's flags, so it gets those that decide what the headers mean.
bindgen_c_flags = $(filter -D% -U% -I% -std=% -nostdinc -include %.h -Wp$(comma)% -fshort-wchar \
	-funsigned-char -fms-extensions -fms-anonymous-structs -fpatchable-function-entry=%, $(c_flags)) \
	-w -fno-builtin -D__BINDGEN__ -DMODULE \
	--target=$(if $(CONFIG_ARM64),aarch64,x86_64)-linux-gnu

quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = $(BINDGEN) $< -o $@ --rust-target 1.82 \
	$(shell grep -Ev '^$(pound)|^$$' $(src)/include/bindgen_parameters) \
	-- $(bindgen_c_flags) $(addprefix -include $(src)/,$(helpers)); \
	sed -Ei 's/pub fn rthca_helper_(\w*)/$(pound)[link_name = "rthca_helper_\1"] pub fn \1/; \
		s/pub const RTHCA_CONST_/pub const /' $@

$(obj)/bindings.rs: $(src)/include/bindings.h $(src)/include/bindgen_parameters FORCE
	$(call if_changed_dep,bindgen)
