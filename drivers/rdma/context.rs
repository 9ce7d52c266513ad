// SPDX-License-Identifier: GPL-2.0

//! User contexts, and the device pages that are mapped into them.
//!
//! Every mapping is revocable: when the device is unregistered, the core replaces it with a dummy
//! page and destroys the context without waiting for the process.

use super::{
    device::{Driver, State},
    object::{driver_of, status, Object},
    udata::Udata,
};
use crate::bindings;
use kernel::{error::to_result, mm::virt::VmaNew, prelude::*};

/// What one open file of a process has of the device. It outlives every object created through it.
pub(crate) type Context<D> = Object<D, bindings::ib_ucontext, <D as Driver>::Context>;

/// How a process may use a page of the device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PageAccess {
    /// Uncached reads and writes.
    Registers,
    /// Writes that may be combined.
    WriteCombining,
    /// Uncached reads alone.
    ReadOnly,
}

/// One page of the parent device's memory space.
#[derive(Clone, Copy)]
pub(crate) struct DevicePage {
    /// The BAR that it lies in.
    pub(crate) bar: u32,
    /// Its offset there, a multiple of the page size.
    pub(crate) offset: u64,
    /// How it may be used.
    pub(crate) access: PageAccess,
}

/// The verbs of user contexts.
pub(crate) trait Operations: Driver {
    /// Creates a context.
    fn alloc_context(&self, udata: Udata<'_>) -> impl PinInit<Self::Context, Error>;

    /// Names the page that a process gets when it maps page `index` of its file.
    fn page_to_map(&self, context: &Self::Context, index: usize) -> Result<DevicePage>;
}

pub(super) fn install<D: Operations>(_: &D, ops: &mut bindings::ib_device_ops) {
    ops.size_ib_ucontext = Context::<D>::SIZE;
    ops.alloc_ucontext = Some(alloc::<D>);
    ops.dealloc_ucontext = Some(dealloc::<D>);
    ops.mmap = Some(mmap::<D>);
    ops.disassociate_ucontext = Some(disassociate);
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn alloc<D: Operations>(
    context: *mut bindings::ib_ucontext,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the device of `context`, and `udata` is that of this call.
        let (driver, udata) = unsafe { (driver_of::<D, _>(context), Udata::from_raw(udata)) };
        // SAFETY: The core has just allocated `size_ib_ucontext` zeroed bytes.
        unsafe { Context::<D>::create(context, driver.alloc_context(udata.ok_or(EINVAL)?)) }
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn dealloc<D: Operations>(context: *mut bindings::ib_ucontext) {
    // SAFETY: This is the core's last call for a context that `alloc` created.
    unsafe { Context::<D>::destroy(context) };
}

/// Its presence tells the core that it may revoke the mappings, which it does by itself.
extern "C" fn disassociate(_: *mut bindings::ib_ucontext) {}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn mmap<D: Operations>(
    raw: *mut bindings::ib_ucontext,
    vma: *mut bindings::vm_area_struct,
) -> c_int {
    status(|| {
        // SAFETY: The core holds the context for the call, and the area is still being set up.
        let (context, area, index) = unsafe {
            (
                Context::<D>::from_raw(raw),
                VmaNew::from_raw(vma),
                (*vma).vm_pgoff,
            )
        };
        let page = context.driver().page_to_map(context, index)?;
        if page.access == PageAccess::ReadOnly {
            area.try_clear_maywrite().map_err(|_| EPERM)?;
        }
        // SAFETY: The context is live, so its device is registered.
        let state = unsafe { State::<D>::of((*raw).device) };
        let address = state.page_address(page.bar, page.offset)?;
        // SAFETY: We are in the mmap callback of `raw`, and the page lies inside a BAR of the
        // parent, which stays bound until the core has revoked the mapping.
        to_result(unsafe {
            bindings::rdma_user_mmap_page(
                raw,
                vma,
                address,
                page.access == PageAccess::WriteCombining,
            )
        })
    })
}
