// SPDX-License-Identifier: GPL-2.0

//! Protection domains and XRC domains.

use super::{
    device::Driver,
    object::{self, driver_of, status, Object},
    udata::User,
};
use crate::bindings;
use kernel::prelude::*;

/// A protection domain. It outlives every object that is created in it.
pub(crate) type Pd<D> = Object<D, bindings::ib_pd, <D as Operations>::Pd>;

impl<D: Operations> Pd<D> {
    /// The key under which a kernel consumer's domain reaches all DMA addresses.
    pub(crate) fn local_dma_lkey(&self) -> u32 {
        // SAFETY: The domain is live, and the core sets the key before it hands the domain out.
        unsafe { (*self.as_raw()).local_dma_lkey }
    }
}

/// An XRC domain. It outlives every object that is created in it.
pub(crate) type Xrcd<D> = Object<D, bindings::ib_xrcd, <D as Operations>::Xrcd>;

/// The verbs of domains.
pub(crate) trait Operations: Driver {
    /// The driver's data for a protection domain.
    type Pd: Send + Sync;
    /// The driver's data for an XRC domain.
    type Xrcd: Send + Sync;

    /// Creates a protection domain.
    fn alloc_pd(&self, user: Option<User<'_, Self>>) -> impl PinInit<Self::Pd, Error>;

    /// Creates an XRC domain. Called only if the device's attributes offer XRC.
    fn alloc_xrcd(&self) -> impl PinInit<Self::Xrcd, Error>;
}

pub(super) fn install<D: Operations>(driver: &D, ops: &mut bindings::ib_device_ops) {
    ops.size_ib_pd = Pd::<D>::SIZE;
    ops.alloc_pd = Some(alloc_pd::<D>);
    ops.dealloc_pd = Some(object::destroy::<_, D::Pd, _>);
    if driver.attributes().features.xrc {
        ops.size_ib_xrcd = Xrcd::<D>::SIZE;
        ops.alloc_xrcd = Some(alloc_xrcd::<D>);
        ops.dealloc_xrcd = Some(object::destroy::<_, D::Xrcd, _>);
    }
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn alloc_pd<D: Operations>(
    pd: *mut bindings::ib_pd,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the device of `pd`, and `udata` is that of this call.
        let (driver, user) = unsafe { (driver_of::<D, _>(pd), User::from_raw(udata)?) };
        // SAFETY: The core has just allocated `size_ib_pd` zeroed bytes.
        unsafe { Pd::<D>::create(pd, driver.alloc_pd(user)) }
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn alloc_xrcd<D: Operations>(
    xrcd: *mut bindings::ib_xrcd,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core has just allocated `size_ib_xrcd` zeroed bytes, and set the device.
    status(|| unsafe { Xrcd::<D>::create(xrcd, driver_of::<D, _>(xrcd).alloc_xrcd()) })
}
