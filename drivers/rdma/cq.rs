// SPDX-License-Identifier: GPL-2.0

//! The life of completion queues. Polling and arming are in [`work`](super::work).

use super::{
    describe::{self, Describe},
    device::Driver,
    event::CqHandle,
    object::{self, driver_of, status, Object},
    udata::User,
};
use crate::bindings;
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

/// A completion queue. It outlives every queue that completes on it.
pub(crate) type Cq<D> = Object<D, bindings::ib_cq, <D as Operations>::Cq>;

/// What a consumer asks of a new completion queue. A process may have chosen any values.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    /// The completions that it must hold.
    pub(crate) entries: u32,
    /// The completion vector.
    pub(crate) vector: u32,
    /// Whether completions carry the device's clock.
    pub(crate) timestamps: bool,
}

/// When to hold an interrupt back: until either limit is reached.
#[derive(Clone, Copy)]
pub(crate) struct Moderation {
    /// The completions to wait for.
    pub(crate) count: u16,
    /// The longest wait, in microseconds.
    pub(crate) period: u16,
}

/// The verbs of completion queues.
pub(crate) trait Operations: Driver {
    /// The driver's data for a completion queue.
    type Cq: Describe + Send + Sync;

    /// Whether [`Self::moderate_cq`] is offered.
    const MODERATION: bool;

    /// Creates a completion queue, whose events go to `handle`.
    fn create_cq(
        &self,
        request: Request,
        handle: CqHandle,
        user: Option<User<'_, Self>>,
    ) -> impl PinInit<Self::Cq, Error>;

    /// The completions that a queue holds.
    fn cq_entries(&self, cq: &Self::Cq) -> u32;

    /// Gives a process's queue room for `entries` completions. Calls may overlap.
    fn resize_cq(&self, cq: &Self::Cq, entries: u32, user: User<'_, Self>) -> Result;

    /// Sets the interrupt moderation of a queue.
    fn moderate_cq(&self, cq: &Self::Cq, moderation: Moderation) -> Result;

    /// Drops every [`CqHandle`] of a queue, which ends the calls of its completion handler.
    ///
    /// Once they are gone, the core stops the poller that the handler wakes, and destroys the queue.
    fn silence_cq(&self, cq: &Self::Cq);
}

pub(super) fn install<D: Operations>(_: &D, ops: &mut bindings::ib_device_ops) {
    ops.size_ib_cq = Cq::<D>::SIZE;
    ops.create_cq = Some(create::<D>);
    ops.resize_user_cq = Some(resize::<D>);
    ops.pre_destroy_cq = Some(silence::<D>);
    ops.destroy_cq = Some(object::destroy::<_, D::Cq, _>);
    ops.fill_res_cq_entry = Some(describe::fill::<_, D::Cq>);
    if D::MODERATION {
        ops.modify_cq = Some(moderate::<D>);
    }
}

/// Tells the core how many completions the queue holds.
fn publish_entries<D: Operations>(cq: &Cq<D>) {
    let entries = cq.driver().cq_entries(cq).try_into().unwrap_or(c_int::MAX);
    // SAFETY: The field is valid and aligned. The core only reads it, and its other writers are
    // overlapping resizes, which come through here.
    unsafe { Atomic::from_ptr(&raw mut (*cq.as_raw()).cqe) }.store(entries, Relaxed);
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn create<D: Operations>(
    cq: *mut bindings::ib_cq,
    attributes: *const bindings::ib_cq_init_attr,
    bundle: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    const TIMESTAMPS: u32 = bindings::IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;

    status(|| {
        // SAFETY: The core has set the device of `cq`, and the other two are those of this call.
        let (driver, attributes, user) = unsafe {
            (
                driver_of::<D, _>(cq),
                &*attributes,
                User::from_bundle(bundle)?,
            )
        };
        if attributes.flags & !TIMESTAMPS != 0 {
            return Err(EOPNOTSUPP);
        }
        let request = Request {
            entries: attributes.cqe,
            vector: attributes.comp_vector,
            timestamps: attributes.flags & TIMESTAMPS != 0,
        };
        // SAFETY: The core has just allocated `size_ib_cq` zeroed bytes, and frees them only if
        // this fails, or after `destroy_cq`.
        publish_entries::<D>(unsafe {
            Cq::<D>::create(cq, driver.create_cq(request, Cq::<D>::handle(cq), user))?;
            Cq::<D>::from_raw(cq)
        });
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn resize<D: Operations>(
    cq: *mut bindings::ib_cq,
    entries: c_uint,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core holds the queue for the call, and `udata` is that of this call.
        let (cq, user) = unsafe { (Cq::<D>::from_raw(cq), User::from_raw(udata)?) };
        cq.driver().resize_cq(cq, entries, user.ok_or(EINVAL)?)?;
        publish_entries::<D>(cq);
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn moderate<D: Operations>(
    cq: *mut bindings::ib_cq,
    count: u16,
    period: u16,
) -> c_int {
    // SAFETY: The consumer holds the queue for the call.
    let cq = unsafe { Cq::<D>::from_raw(cq) };
    status(|| cq.driver().moderate_cq(cq, Moderation { count, period }))
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn silence<D: Operations>(raw: *mut bindings::ib_cq) -> c_int {
    // SAFETY: The core destroys the queue only after this returns.
    let cq = unsafe { Cq::<D>::from_raw(raw) };
    cq.driver().silence_cq(cq);
    // SAFETY: As above. A handle that was left could wake the poller after the core has stopped it.
    unsafe { Cq::<D>::wait_for_handles(raw) };
    0
}
