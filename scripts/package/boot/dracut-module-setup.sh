#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# shellcheck disable=SC2154 # dracut sets the variables.
#
# An initramfs that can start a card gets all that it needs to follow `rthcactl use`.

check() {
	[[ -e $dracutsysrootdir/etc/rthca/drivers.conf ]]
}

# dracut adds the drivers that its configuration names only after its modules have run.
can_start_a_card() {
	{
		find "$initdir" -name '*.ko*'
		echo "$drivers $add_drivers $force_drivers"
	} | grep -E '(^|[ /])(ib_mthca|mlx4_(core|ib|en)|rthca)(\.ko|[ ]|$)' >/dev/null
}

installkernel() {
	! can_start_a_card || hostonly='' instmods rthca
}

install() {
	can_start_a_card || return 0
	inst_multiple /usr/bin/rthcactl modprobe /etc/rthca/drivers.conf
	inst_multiple -o '/usr/lib/firmware/rthca/*.conf'
	inst_rules 70-rthca.rules
}
