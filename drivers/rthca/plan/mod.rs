// SPDX-License-Identifier: GPL-2.0

//! Pure arithmetic: the profile, queue sizes and number allocators.
