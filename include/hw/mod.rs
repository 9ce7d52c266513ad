// SPDX-License-Identifier: GPL-2.0

//! Registers, commands, contexts and queue entries of each family.
