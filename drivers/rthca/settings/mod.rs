// SPDX-License-Identifier: GPL-2.0

//! What the administrator asks for, and what sysfs shows of the outcome.
