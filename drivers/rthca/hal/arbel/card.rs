// SPDX-License-Identifier: GPL-2.0

//! Bring-up, tables and event queues.
