// SPDX-License-Identifier: GPL-2.0

//! A safe face of the RDMA core. Knows no hardware.
