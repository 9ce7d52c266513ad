// SPDX-License-Identifier: GPL-2.0

//! Hardware counters, which the core shows in `hw_counters/` and through `rdma statistic`.

use super::device::{Driver, State};
use crate::bindings;
use core::ptr;
use kernel::prelude::*;

/// The name of a counter, in the form that the core keeps a pointer to.
#[repr(transparent)]
pub(crate) struct CounterName(bindings::rdma_stat_desc);

// SAFETY: It points only at a static string.
unsafe impl Sync for CounterName {}

impl CounterName {
    /// Names a counter.
    pub(crate) const fn new(name: &'static CStr) -> Self {
        Self(bindings::rdma_stat_desc {
            name: kernel::str::as_char_ptr_in_const_context(name),
            flags: 0,
            priv_: ptr::null(),
        })
    }
}

/// The counters of a device.
pub(crate) trait Operations: Driver {
    /// The counters of the whole device, if it has any.
    fn device_counters(&self) -> &'static [CounterName];

    /// The counters of each port, if it has any.
    fn port_counters(&self) -> &'static [CounterName];

    /// Reads the counters of a port, or of the device for port 0, in the order of their names.
    /// A failure during registration fails that.
    fn read_counters(&self, port: u8, values: &mut [u64]) -> Result;
}

pub(super) fn install<D: Operations>(driver: &D, ops: &mut bindings::ib_device_ops) {
    if !driver.device_counters().is_empty() {
        ops.alloc_hw_device_stats = Some(alloc_for_device::<D>);
        ops.get_hw_stats = Some(read::<D>);
    }
    if !driver.port_counters().is_empty() {
        ops.alloc_hw_port_stats = Some(alloc_for_port::<D>);
        ops.get_hw_stats = Some(read::<D>);
    }
}

fn alloc(names: &'static [CounterName]) -> *mut bindings::rdma_hw_stats {
    let Ok(count) = names.len().try_into() else {
        return ptr::null_mut();
    };
    let lifespan = bindings::RDMA_HW_STATS_DEFAULT_LIFESPAN as c_ulong;
    // SAFETY: `names` is a static array of `count` descriptions.
    unsafe { bindings::rdma_alloc_hw_stats_struct(names.as_ptr().cast(), count, lifespan) }
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn alloc_for_device<D: Operations>(
    device: *mut bindings::ib_device,
) -> *mut bindings::rdma_hw_stats {
    // SAFETY: The device is ours.
    alloc(unsafe { State::<D>::of(device) }.driver.device_counters())
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn alloc_for_port<D: Operations>(
    device: *mut bindings::ib_device,
    _port: u32,
) -> *mut bindings::rdma_hw_stats {
    // SAFETY: The device is ours.
    alloc(unsafe { State::<D>::of(device) }.driver.port_counters())
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn read<D: Operations>(
    device: *mut bindings::ib_device,
    stats: *mut bindings::rdma_hw_stats,
    port: u32,
    _index: c_int,
) -> c_int {
    kernel::error::from_result(|| {
        // SAFETY: The device is ours, and `stats` came from `alloc`.
        let (driver, count) = unsafe { (&State::<D>::of(device).driver, (*stats).num_counters) };
        // SAFETY: `count` zeroed values follow the structure. The core holds its lock, or has not
        // published it yet.
        let values = unsafe {
            core::slice::from_raw_parts_mut((&raw mut (*stats).value).cast(), count.try_into()?)
        };
        driver.read_counters(port.try_into()?, values)?;
        Ok(count)
    })
}
