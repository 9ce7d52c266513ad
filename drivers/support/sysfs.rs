// SPDX-License-Identifier: GPL-2.0

//! Groups of sysfs attributes.
