// SPDX-License-Identifier: GPL-2.0

//! The device, and the trait that every driver starts from.

use super::{
    attributes::Attributes,
    event::DeviceEvents,
    mad::Agents,
    object::{status, Object},
    sysfs::Files,
    udata::Udata,
};
use crate::bindings;
use kernel::{device::Bound, io::PhysAddr, page::PAGE_SIZE, pci, prelude::*, sync::SetOnce};

/// The text that a node shows to the fabric, padded with zeros.
pub(crate) type NodeDescription = [u8; bindings::IB_DEVICE_NODE_DESC_MAX as usize];

/// Tells libibverbs which provider library drives a device.
#[derive(Clone, Copy)]
pub(crate) struct Abi {
    /// An `enum rdma_driver_id`.
    pub(crate) driver_id: u32,
    /// The version of the structures in [`Udata`].
    pub(crate) version: u32,
    /// The library knows the device by its PCI id, and must not be shown `driver_id`.
    pub(crate) match_by_pci_id: bool,
}

/// A driver's data for one device.
///
/// It is dropped after the device has been unregistered and all its objects destroyed.
pub(crate) trait Driver: Sized + Send + Sync + 'static {
    /// The driver's data for a user context.
    type Context: Send + Sync;

    /// The provider library's interface.
    const ABI: Abi;

    /// The PCI function, which stays bound to its driver for as long as this value lives.
    fn parent(&self) -> &pci::Device<Bound>;

    /// The attributes, which must never change.
    fn attributes(&self) -> &Attributes;

    /// Adds the driver's own response to a process's extended query of the attributes.
    fn query_device(&self, udata: Udata<'_>) -> Result;

    /// The driver's files in sysfs. Called once.
    fn files(&self) -> Result<Files>;

    /// The node description.
    fn description(&self) -> NodeDescription;

    /// Changes the node description.
    fn set_description(&self, description: &NodeDescription) -> Result;
}

/// All that a registration keeps. It is boxed so that the `ib_device` stays within a page.
#[pin_data]
pub(super) struct State<D> {
    #[pin]
    pub(super) driver: D,
    #[pin]
    pub(super) agents: Agents,
    pub(super) events: DeviceEvents,
    pub(super) files: SetOnce<Files>,
}

/// An `ib_device` with its [`State`].
pub(super) type Device<D> = Object<(), bindings::ib_device, Pin<KBox<State<D>>>>;

impl<D: Driver> State<D> {
    /// The state of the device that a callback was made for.
    ///
    /// # Safety
    ///
    /// `raw` must be a device of `D`, and its registration must last for `'a`.
    #[inline(always)]
    pub(super) unsafe fn of<'a>(raw: *const bindings::ib_device) -> &'a Self {
        // SAFETY: A registration creates the data before the core learns of the device, and
        // destroys it after the core has let go.
        unsafe { Device::<D>::from_raw(raw) }
    }

    /// The address of the page at `offset` in a BAR of the parent, if that is a whole page of it.
    pub(super) fn page_address(&self, bar: u32, offset: u64) -> Result<PhysAddr> {
        const PAGE: u64 = PAGE_SIZE as u64;
        let parent = self.driver.parent();
        let address = parent.resource_start(bar)?.checked_add(offset);
        let room = parent.resource_len(bar)?.saturating_sub(offset);
        let whole = |address: &u64| address % PAGE == 0 && room >= PAGE;
        address.filter(whole).ok_or(EINVAL)
    }
}

pub(super) fn install<D: Driver>(_: &D, ops: &mut bindings::ib_device_ops) {
    ops.driver_id = D::ABI.driver_id;
    ops.uverbs_abi_ver = D::ABI.version;
    ops.set_uverbs_no_driver_id_binding(D::ABI.match_by_pci_id.into());
    ops.query_device = Some(query::<D>);
    ops.modify_device = Some(modify::<D>);
    ops.get_dev_fw_str = Some(firmware_version::<D>);
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn query<D: Driver>(
    device: *mut bindings::ib_device,
    attributes: *mut bindings::ib_device_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The device is ours, and `udata` is that of this call.
    let (driver, udata) = unsafe { (&State::<D>::of(device).driver, Udata::from_raw(udata)) };
    // SAFETY: `attributes` is the caller's place for the result.
    unsafe { attributes.write(driver.attributes().to_raw()) };
    status(|| udata.map_or(Ok(()), |udata| driver.query_device(udata)))
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn modify<D: Driver>(
    device: *mut bindings::ib_device,
    mask: c_int,
    change: *mut bindings::ib_device_modify,
) -> c_int {
    status(|| match mask as u32 {
        0 => Ok(()),
        bindings::IB_DEVICE_MODIFY_NODE_DESC => {
            // SAFETY: The device is ours, and the mask says that the description is filled in.
            let (state, description) = unsafe { (State::<D>::of(device), (*change).node_desc) };
            state.driver.set_description(&description)?;
            // SAFETY: The core leaves this copy to the driver. It only prints it, with a bound and
            // without a lock.
            unsafe { (&raw mut (*device).node_desc).write_volatile(description) };
            Ok(())
        }
        _ => Err(EOPNOTSUPP),
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn firmware_version<D: Driver>(
    device: *mut bindings::ib_device,
    text: *mut c_char,
) {
    // SAFETY: The device is ours.
    let driver = &unsafe { State::<D>::of(device) }.driver;
    let [major, minor, subminor] = driver.attributes().firmware.map(c_uint::from);
    // SAFETY: `text` has room for so many bytes, and the arguments match the format.
    unsafe {
        bindings::snprintf(
            text,
            bindings::IB_FW_VERSION_NAME_MAX as usize,
            c"%u.%u.%u".as_char_ptr(),
            major,
            minor,
            subminor,
        )
    };
}
