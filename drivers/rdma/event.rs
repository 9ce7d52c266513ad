// SPDX-License-Identifier: GPL-2.0

//! Completion and asynchronous events. All may be raised from an interrupt handler.

use super::object::Handle;
use crate::bindings;
use core::{mem::ManuallyDrop, ptr::NonNull};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};

/// Raises events on a completion queue.
pub(crate) type CqHandle = Handle<bindings::ib_cq>;
/// Raises events on a queue pair.
pub(crate) type QpHandle = Handle<bindings::ib_qp>;
/// Raises events on a shared receive queue.
pub(crate) type SrqHandle = Handle<bindings::ib_srq>;

/// What can befall a completion queue.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum CqEvent {
    /// It overran, or could not be written.
    Error = bindings::IB_EVENT_CQ_ERR,
}

/// What can befall a queue pair.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum QpEvent {
    /// An error that no completion can report.
    Fatal = bindings::IB_EVENT_QP_FATAL,
    /// The peer sent an invalid request.
    RequestError = bindings::IB_EVENT_QP_REQ_ERR,
    /// The peer broke an access rule.
    AccessError = bindings::IB_EVENT_QP_ACCESS_ERR,
    /// The first packet arrived in RTR.
    Established = bindings::IB_EVENT_COMM_EST,
    /// The send queue has drained.
    SendQueueDrained = bindings::IB_EVENT_SQ_DRAINED,
    /// The alternate path is now in use.
    PathMigrated = bindings::IB_EVENT_PATH_MIG,
    /// A migration was refused.
    PathMigrationFailed = bindings::IB_EVENT_PATH_MIG_ERR,
    /// It will take no more requests from its shared receive queue.
    LastWqeReached = bindings::IB_EVENT_QP_LAST_WQE_REACHED,
}

/// What can befall a shared receive queue.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum SrqEvent {
    /// It can no longer be used.
    Error = bindings::IB_EVENT_SRQ_ERR,
    /// Fewer requests are left than its limit.
    LimitReached = bindings::IB_EVENT_SRQ_LIMIT_REACHED,
}

/// What can befall a port.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum PortEvent {
    /// It became Active.
    Active = bindings::IB_EVENT_PORT_ACTIVE,
    /// It is no longer Active.
    Down = bindings::IB_EVENT_PORT_ERR,
    /// It has another LID.
    LidChanged = bindings::IB_EVENT_LID_CHANGE,
    /// Its P_Key table changed.
    PkeyChanged = bindings::IB_EVENT_PKEY_CHANGE,
    /// Its GID table changed.
    GidChanged = bindings::IB_EVENT_GID_CHANGE,
    /// The subnet manager asks clients to register again.
    ClientReregister = bindings::IB_EVENT_CLIENT_REREGISTER,
}

macro_rules! raise {
    ($handle:ident, $event:ident, $element:ident, $context:ident) => {
        impl $handle {
            /// Calls the consumer's event handler, if it has one.
            pub(crate) fn raise(&self, event: $event) {
                let raw = self.as_raw();
                // SAFETY: The handle keeps `raw` valid, and the consumer keeps its handler callable
                // until the object has been destroyed. The core may set both fields late.
                unsafe {
                    if let Some(handler) = (&raw const (*raw).event_handler).read_volatile() {
                        let mut report = bindings::ib_event {
                            device: (*raw).device,
                            event: event as u32,
                            ..Default::default()
                        };
                        report.element.$element = ManuallyDrop::new(raw);
                        handler(&mut report, (&raw const (*raw).$context).read_volatile());
                    }
                }
            }
        }
    };
}
raise!(CqHandle, CqEvent, cq, cq_context);
raise!(QpHandle, QpEvent, qp, qp_context);
raise!(SrqHandle, SrqEvent, srq, srq_context);

impl CqHandle {
    /// Calls the consumer's completion handler, if it has one.
    ///
    /// Consumers expect one such call at a time for each queue.
    #[inline]
    pub(crate) fn complete(&self) {
        let raw = self.as_raw();
        // SAFETY: As in `raise`.
        unsafe {
            if let Some(handler) = (&raw const (*raw).comp_handler).read_volatile() {
                handler(raw, (*raw).cq_context);
            }
        }
    }
}

/// A device that is registered.
struct Registered(NonNull<bindings::ib_device>);

// SAFETY: Any thread may dispatch an event.
unsafe impl Send for Registered {}

/// Raises the events of a device and its ports. They are dropped unless it is registered.
#[derive(Clone)]
pub(crate) struct DeviceEvents(Arc<SpinLockIrq<Option<Registered>>>);

impl DeviceEvents {
    pub(super) fn new() -> Result<Self> {
        Arc::pin_init(new_spinlock_irq!(None), GFP_KERNEL).map(Self)
    }

    /// # Safety
    ///
    /// The core's caches for `device` must be set up, and stay so until [`Self::disconnect`].
    pub(super) unsafe fn connect(&self, device: *mut bindings::ib_device) {
        *self.0.lock() = NonNull::new(device).map(Registered);
    }

    pub(super) fn disconnect(&self) {
        *self.0.lock() = None;
    }

    /// Tells consumers about a port. The core ignores a port that does not exist.
    pub(crate) fn port(&self, port: u8, event: PortEvent) {
        self.dispatch(event as u32, port);
    }

    /// Tells consumers that the device has failed.
    pub(crate) fn fatal(&self) {
        self.dispatch(bindings::IB_EVENT_DEVICE_FATAL, 0);
    }

    fn dispatch(&self, event: u32, port: u8) {
        if let Some(Registered(device)) = &*self.0.lock() {
            let mut report = bindings::ib_event {
                device: device.as_ptr(),
                event,
                ..Default::default()
            };
            report.element.port_num = ManuallyDrop::new(port.into());
            // SAFETY: The lock holds off `disconnect`, and unregistration, which comes after that,
            // flushes the work that this queues.
            unsafe { bindings::ib_dispatch_event(&report) };
        }
    }
}
