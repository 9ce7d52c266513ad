# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
#
# What the DKMS scripts share. They are called as: SCRIPT RELEASE KERNEL_FOLDER.

release=$1
kernel=$(realpath -m "$2")
series=7.3
cache=/var/cache/rthca-dkms
# A folder to build against, made of the kernel's headers and its Rust metadata.
prepared=$cache/$release

# A rustc of the user's own must not hide the one that built the kernel.
PATH=/usr/sbin:/usr/bin:$PATH

# A kernel that was built on this machine has its own metadata.
has_metadata() {
	[[ -e $kernel/rust/libkernel.rmeta ]]
}

is_prepared() {
	cmp -s "$kernel/Module.symvers" "$prepared/symbols"
}
