// SPDX-License-Identifier: GPL-2.0

//! Module parameters that show in sysfs.
