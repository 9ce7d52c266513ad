// SPDX-License-Identifier: GPL-2.0

//! The kernel crate's C bindings, with those of the RDMA core and of our helpers on top.

#![allow(
    clippy::all,
    clippy::restriction,
    clippy::pedantic,
    dead_code,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

pub use kernel::bindings::*;
use kernel::ffi;

include!(env!("RTHCA_BINDINGS"));
