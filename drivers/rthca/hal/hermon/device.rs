// SPDX-License-Identifier: GPL-2.0

//! Ports, addresses, regions and user contexts.
