# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Messages of the scripts that make and enter the build environment.

progress() {
	echo "env: $*" >&2
}

die() {
	progress "$@"
	exit 1
}
