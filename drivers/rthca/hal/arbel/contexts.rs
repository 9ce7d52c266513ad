// SPDX-License-Identifier: GPL-2.0

//! CQ, QP and SRQ contexts.
