// SPDX-License-Identifier: GPL-2.0

//! libmthca's requests for queues, as in `include/uapi/rdma/mthca-abi.h`.
//!
//! The library registers each ring as a memory region at address 0, and names it by its key.

use zerocopy_derive::{FromBytes, IntoBytes};

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct CreateCq {
    pub(super) key: u32,
    pub(super) pd: u32,
    pub(super) arm_page: u64,
    pub(super) consumer_page: u64,
    pub(super) arm_record: u32,
    pub(super) consumer_record: u32,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct ResizeCq {
    pub(super) key: u32,
    _reserved: u32,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct CreateSrq {
    pub(super) key: u32,
    pub(super) record: u32,
    pub(super) page: u64,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct CreateQp {
    pub(super) key: u32,
    _reserved: u32,
    pub(super) send_page: u64,
    pub(super) receive_page: u64,
    pub(super) send_record: u32,
    pub(super) receive_record: u32,
}
