// SPDX-License-Identifier: GPL-2.0

//! Queries and changes of a port.

use super::{
    ah::Gid,
    device::{Driver, State},
    object::status,
};
use crate::bindings;
use kernel::prelude::*;

/// The attributes of a port. It holds only integers, so drivers fill it in directly.
pub(crate) type PortAttributes = bindings::ib_port_attr;

/// A change that a consumer asks of a port.
#[derive(Clone, Copy)]
pub(crate) struct PortChange {
    /// Bits to set in the capability mask.
    pub(crate) set_capabilities: u32,
    /// Bits to clear in it, after that.
    pub(crate) clear_capabilities: u32,
    /// Whether to zero the count of Q_Key violations.
    pub(crate) reset_qkey_violations: bool,
}

/// The verbs of ports. `port` is from 1 to the number of ports; indices are not checked.
pub(crate) trait Operations: Driver {
    /// The attributes. The lengths of the tables must never change.
    fn query_port(&self, port: u8) -> Result<PortAttributes>;

    /// An entry of the GID table.
    fn query_gid(&self, port: u8, index: u16) -> Result<Gid>;

    /// An entry of the P_Key table.
    fn query_pkey(&self, port: u8, index: u16) -> Result<u16>;

    /// Changes the port.
    fn modify_port(&self, port: u8, change: PortChange) -> Result;
}

pub(super) fn install<D: Operations>(_: &D, ops: &mut bindings::ib_device_ops) {
    ops.get_port_immutable = Some(immutable::<D>);
    ops.query_port = Some(query::<D>);
    ops.query_gid = Some(query_gid::<D>);
    ops.query_pkey = Some(query_pkey::<D>);
    ops.modify_port = Some(modify::<D>);
}

/// Checks a port number from the core.
pub(super) fn checked<D: Driver>(driver: &D, port: u32) -> Result<u8> {
    let exists = |port: &u8| (1..=driver.attributes().ports).contains(port);
    port.try_into().ok().filter(exists).ok_or(EINVAL)
}

/// Runs a query of a port, and stores its result.
///
/// # Safety
///
/// `device` must be a device of `D` that is in a callback, and `result` valid for writes.
unsafe fn answer<D: Driver, T>(
    device: *mut bindings::ib_device,
    port: u32,
    result: *mut T,
    query: impl FnOnce(&D, u8) -> Result<T>,
) -> c_int {
    // SAFETY: The caller vouches for the device.
    let driver = &unsafe { State::<D>::of(device) }.driver;
    status(|| {
        let value = query(driver, checked(driver, port)?)?;
        // SAFETY: The caller vouches for `result`.
        unsafe { result.write(value) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn immutable<D: Operations>(
    device: *mut bindings::ib_device,
    port: u32,
    result: *mut bindings::ib_port_immutable,
) -> c_int {
    let query = |driver: &D, port| {
        let attributes = driver.query_port(port)?;
        Ok(bindings::ib_port_immutable {
            pkey_tbl_len: attributes.pkey_tbl_len.into(),
            gid_tbl_len: attributes.gid_tbl_len,
            core_cap_flags: bindings::RDMA_CORE_PORT_IBA_IB,
            max_mad_size: bindings::IB_MGMT_MAD_SIZE,
        })
    };
    // SAFETY: The core passes our device and its place for the result.
    unsafe { answer(device, port, result, query) }
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn query<D: Operations>(
    device: *mut bindings::ib_device,
    port: u32,
    result: *mut bindings::ib_port_attr,
) -> c_int {
    // SAFETY: The core passes our device and its place for the result.
    unsafe { answer(device, port, result, D::query_port) }
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn query_gid<D: Operations>(
    device: *mut bindings::ib_device,
    port: u32,
    index: c_int,
    result: *mut bindings::ib_gid,
) -> c_int {
    let query = |driver: &D, port| driver.query_gid(port, index.try_into()?);
    // SAFETY: The core passes our device and its place for the result, a union of 16 bytes.
    unsafe { answer(device, port, result.cast::<Gid>(), query) }
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn query_pkey<D: Operations>(
    device: *mut bindings::ib_device,
    port: u32,
    index: u16,
    result: *mut u16,
) -> c_int {
    let query = |driver: &D, port| driver.query_pkey(port, index);
    // SAFETY: The core passes our device and its place for the result.
    unsafe { answer(device, port, result, query) }
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn modify<D: Operations>(
    device: *mut bindings::ib_device,
    port: u32,
    mask: c_int,
    change: *mut bindings::ib_port_modify,
) -> c_int {
    // SAFETY: The core passes our device and a valid request.
    let (driver, change) = unsafe { (&State::<D>::of(device).driver, &*change) };
    let change = PortChange {
        set_capabilities: change.set_port_cap_mask,
        clear_capabilities: change.clr_port_cap_mask,
        reset_qkey_violations: mask as u32 & bindings::IB_PORT_RESET_QKEY_CNTR != 0,
    };
    status(|| driver.modify_port(checked(driver, port)?, change))
}
