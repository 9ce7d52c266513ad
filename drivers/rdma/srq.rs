// SPDX-License-Identifier: GPL-2.0

//! The life of shared receive queues. Posting is in [`work`](super::work).

use super::{
    cq::{self, Cq},
    describe::{self, Describe},
    event::SrqHandle,
    object::{self, driver_of, status, Object},
    pd::{self, Pd, Xrcd},
    udata::User,
};
use crate::bindings;
use kernel::prelude::*;

/// A shared receive queue. It outlives every queue pair that receives from it.
pub(crate) type Srq<D> = Object<D, bindings::ib_srq, <D as Operations>::Srq>;

/// The size of a shared receive queue.
#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    /// The requests that can be outstanding.
    pub(crate) depth: u32,
    /// The scatter entries of each.
    pub(crate) entries: u32,
}

/// What a consumer asks of a new shared receive queue. A process may have chosen any capacity.
pub(crate) struct Request<'a, D: Operations> {
    /// The domain of its requests' keys.
    pub(crate) pd: &'a D::Pd,
    /// The least that it must hold.
    pub(crate) capacity: Capacity,
    /// For an XRC queue, the domain whose target QPs reach it, and where its requests complete.
    pub(crate) xrc: Option<(&'a D::Xrcd, &'a D::Cq)>,
}

/// What is settled when a shared receive queue is created.
#[derive(Clone, Copy)]
pub(crate) struct Properties {
    /// The number by which XRC senders name it.
    pub(crate) number: u32,
    /// What it holds.
    pub(crate) capacity: Capacity,
}

/// The verbs of shared receive queues.
pub(crate) trait Operations: pd::Operations + cq::Operations {
    /// The driver's data for a shared receive queue.
    type Srq: Describe + Send + Sync;

    /// Creates a shared receive queue, whose events go to `handle`.
    fn create_srq(
        &self,
        request: Request<'_, Self>,
        handle: SrqHandle,
        user: Option<User<'_, Self>>,
    ) -> impl PinInit<Self::Srq, Error>;

    /// What a queue was created with.
    fn srq_properties(&self, srq: &Self::Srq) -> Properties;

    /// Asks for one event when fewer than `limit` requests are left. 0 asks for none.
    fn set_srq_limit(&self, srq: &Self::Srq, limit: u32) -> Result;

    /// The limit that is armed, or 0.
    fn srq_limit(&self, srq: &Self::Srq) -> Result<u32>;
}

pub(super) fn install<D: Operations>(_: &D, ops: &mut bindings::ib_device_ops) {
    ops.size_ib_srq = Srq::<D>::SIZE;
    ops.create_srq = Some(create::<D>);
    ops.modify_srq = Some(modify::<D>);
    ops.query_srq = Some(query::<D>);
    ops.destroy_srq = Some(object::destroy::<_, D::Srq, _>);
    ops.fill_res_srq_entry = Some(describe::fill::<_, D::Srq>);
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn create<D: Operations>(
    srq: *mut bindings::ib_srq,
    init: *mut bindings::ib_srq_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the device and the domain of `srq`, and the other two are those
        // of this call.
        let (driver, pd, init, user) = unsafe {
            let pd = Pd::<D>::from_raw((*srq).pd);
            (
                driver_of::<D, _>(srq),
                pd,
                &mut *init,
                User::from_raw(udata)?,
            )
        };
        let xrc = match init.srq_type {
            bindings::IB_SRQT_BASIC => None,
            // SAFETY: The core holds both objects of an XRC queue, which are on this device.
            bindings::IB_SRQT_XRC => unsafe {
                let xrcd = Xrcd::<D>::from_nullable(init.ext.__bindgen_anon_1.xrc.xrcd);
                let cq = Cq::<D>::from_nullable(init.ext.cq);
                Some((&**xrcd.ok_or(EINVAL)?, &**cq.ok_or(EINVAL)?))
            },
            _ => return Err(EOPNOTSUPP),
        };
        let capacity = Capacity {
            depth: init.attr.max_wr,
            entries: init.attr.max_sge,
        };
        let request = Request::<D> { pd, capacity, xrc };

        // SAFETY: The core has just allocated `size_ib_srq` zeroed bytes, and frees them only if
        // this fails, or after `destroy_srq`.
        let granted = driver.srq_properties(unsafe {
            Srq::<D>::create(srq, driver.create_srq(request, Srq::<D>::handle(srq), user))?;
            Srq::<D>::from_raw(srq)
        });
        init.attr.max_wr = granted.capacity.depth;
        init.attr.max_sge = granted.capacity.entries;
        // SAFETY: Nothing reads the field before this returns.
        unsafe { (*(*srq).ext.__bindgen_anon_1.xrc).srq_num = granted.number };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn modify<D: Operations>(
    srq: *mut bindings::ib_srq,
    attributes: *mut bindings::ib_srq_attr,
    mask: bindings::ib_srq_attr_mask,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The consumer holds the queue for the call, and passes valid attributes.
    let (srq, attributes) = unsafe { (Srq::<D>::from_raw(srq), &*attributes) };
    status(|| match mask {
        0 => Ok(()),
        bindings::IB_SRQ_LIMIT => srq.driver().set_srq_limit(srq, attributes.srq_limit),
        // Resizing is not offered.
        _ => Err(EINVAL),
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn query<D: Operations>(
    srq: *mut bindings::ib_srq,
    attributes: *mut bindings::ib_srq_attr,
) -> c_int {
    status(|| {
        // SAFETY: The consumer holds the queue for the call.
        let srq = unsafe { Srq::<D>::from_raw(srq) };
        let capacity = srq.driver().srq_properties(srq).capacity;
        let answer = bindings::ib_srq_attr {
            max_wr: capacity.depth,
            max_sge: capacity.entries,
            srq_limit: srq.driver().srq_limit(srq)?,
        };
        // SAFETY: `attributes` is the caller's place for the result.
        unsafe { attributes.write(answer) };
        Ok(())
    })
}
