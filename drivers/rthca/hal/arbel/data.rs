// SPDX-License-Identifier: GPL-2.0

//! Post and poll.
