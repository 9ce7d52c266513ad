// SPDX-License-Identifier: GPL-2.0

//! The life of queue pairs. Posting is in [`work`](super::work).

mod attributes;

pub(crate) use attributes::{
    AlternatePath, Attributes, Kind, Migration, Modification, RemoteAccess, State, Status,
};

use super::{
    cq::Cq,
    describe::{self, Describe},
    event::QpHandle,
    object::{self, driver_of, status, Object},
    pd::{Pd, Xrcd},
    srq::{self, Srq},
    udata::User,
};
use crate::bindings;
use kernel::prelude::*;

/// A queue pair.
pub(crate) type Qp<D> = Object<D, bindings::ib_qp, <D as Operations>::Qp>;

/// The sizes of a queue pair.
#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    /// The sends that can be outstanding.
    pub(crate) send_depth: u32,
    /// The receives that can be outstanding.
    pub(crate) receive_depth: u32,
    /// The gather entries of a send.
    pub(crate) send_entries: u32,
    /// The scatter entries of a receive.
    pub(crate) receive_entries: u32,
    /// The bytes that a send can carry inline.
    pub(crate) inline_bytes: u32,
}

impl Capacity {
    fn from_raw(raw: &bindings::ib_qp_cap) -> Self {
        Self {
            send_depth: raw.max_send_wr,
            receive_depth: raw.max_recv_wr,
            send_entries: raw.max_send_sge,
            receive_entries: raw.max_recv_sge,
            inline_bytes: raw.max_inline_data,
        }
    }

    fn to_raw(self, max_rdma_ctxs: u32) -> bindings::ib_qp_cap {
        bindings::ib_qp_cap {
            max_send_wr: self.send_depth,
            max_recv_wr: self.receive_depth,
            max_send_sge: self.send_entries,
            max_recv_sge: self.receive_entries,
            max_inline_data: self.inline_bytes,
            max_rdma_ctxs,
        }
    }
}

/// The choices that a consumer makes once, when it creates a queue pair.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// Every send completes, whether or not it asks to.
    pub(crate) signal_all: bool,
    /// IPoIB will post large sends for the device to segment.
    pub(crate) large_send: bool,
    /// It does not receive its own multicasts.
    pub(crate) block_loopback: bool,
}

impl Options {
    const LARGE_SEND: u32 = bindings::IB_QP_CREATE_IPOIB_UD_LSO as u32;
    const BLOCK_LOOPBACK: u32 = bindings::IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK as u32;

    fn from_raw(raw: &bindings::ib_qp_init_attr) -> Result<Self> {
        if raw.create_flags & !(Self::LARGE_SEND | Self::BLOCK_LOOPBACK) != 0
            || !raw.rwq_ind_tbl.is_null()
        {
            return Err(EOPNOTSUPP);
        }
        Ok(Self {
            signal_all: raw.sq_sig_type == bindings::IB_SIGNAL_ALL_WR,
            large_send: raw.create_flags & Self::LARGE_SEND != 0,
            block_loopback: raw.create_flags & Self::BLOCK_LOOPBACK != 0,
        })
    }

    fn to_raw(self) -> bindings::ib_qp_init_attr {
        let flag = |set, flag| if set { flag } else { 0 };
        bindings::ib_qp_init_attr {
            sq_sig_type: match self.signal_all {
                true => bindings::IB_SIGNAL_ALL_WR,
                false => bindings::IB_SIGNAL_REQ_WR,
            },
            create_flags: flag(self.large_send, Self::LARGE_SEND)
                | flag(self.block_loopback, Self::BLOCK_LOOPBACK),
            ..Default::default()
        }
    }
}

/// The objects that a queue pair works with. They outlive it.
pub(crate) enum Parents<'a, D: Operations> {
    /// Those of every kind but an XRC target.
    Ordinary {
        /// The domain of its requests' keys.
        pd: &'a D::Pd,
        /// Where sends complete.
        send_cq: &'a D::Cq,
        /// Where receives complete. For an XRC initiator, which has none, it is `send_cq`.
        receive_cq: &'a D::Cq,
        /// Where it takes receives from, if not from a queue of its own.
        srq: Option<&'a D::Srq>,
    },
    /// An XRC target belongs to its domain, and to no process.
    XrcTarget(&'a D::Xrcd),
}

impl<D: Operations> Parents<'_, D> {
    /// # Safety
    ///
    /// The pointers that `kind` uses must be null, or live objects of a device of `D` that outlast
    /// the result.
    unsafe fn from_raw(
        kind: Kind,
        pd: *const bindings::ib_pd,
        init: &bindings::ib_qp_init_attr,
    ) -> Option<Self> {
        // SAFETY: Passed on to the caller.
        unsafe {
            let (receive_cq, srq) = match kind {
                Kind::XrcTarget => {
                    return Some(Self::XrcTarget(Xrcd::<D>::from_nullable(init.xrcd)?));
                }
                Kind::XrcInitiator => (init.send_cq, None),
                _ => (init.recv_cq, Srq::<D>::from_nullable(init.srq)),
            };
            Some(Self::Ordinary {
                pd: Pd::<D>::from_nullable(pd)?,
                send_cq: Cq::<D>::from_nullable(init.send_cq)?,
                receive_cq: Cq::<D>::from_nullable(receive_cq)?,
                srq: srq.map(|srq| &**srq),
            })
        }
    }
}

/// What a consumer asks of a new queue pair. A process may have chosen any numbers.
pub(crate) struct Request<'a, D: Operations> {
    /// Its service.
    pub(crate) kind: Kind,
    /// The least that it must hold.
    pub(crate) capacity: Capacity,
    /// The consumer's choices.
    pub(crate) options: Options,
    /// The port of QP0 or QP1, from 1.
    pub(crate) port: u8,
    /// The objects that it works with.
    pub(crate) parents: Parents<'a, D>,
}

/// What is settled when a queue pair is created.
#[derive(Clone, Copy)]
pub(crate) struct Properties {
    /// The number that peers address it by. Ignored for QP0 and QP1.
    pub(crate) number: u32,
    /// Its service.
    pub(crate) kind: Kind,
    /// What it holds.
    pub(crate) capacity: Capacity,
    /// The consumer's choices.
    pub(crate) options: Options,
}

/// The verbs of queue pairs.
pub(crate) trait Operations: srq::Operations {
    /// The driver's data for a queue pair.
    type Qp: Describe + Send + Sync;

    /// Creates a queue pair in [`State::Reset`].
    ///
    /// Its events go to `handle`, and must be raised in process context: handlers may sleep.
    fn create_qp(
        &self,
        request: Request<'_, Self>,
        handle: QpHandle,
        user: Option<User<'_, Self>>,
    ) -> impl PinInit<Self::Qp, Error>;

    /// What a queue pair was created with.
    fn qp_properties(&self, qp: &Self::Qp) -> Properties;

    /// Changes all of the given attributes, or none. Calls may overlap, and the kernel itself may
    /// modify a process's queue pair.
    fn modify_qp(&self, qp: &Self::Qp, modification: &mut Modification) -> Result;

    /// The present attributes.
    fn query_qp(&self, qp: &Self::Qp) -> Result<Status>;
}

pub(super) fn install<D: Operations>(_: &D, ops: &mut bindings::ib_device_ops) {
    ops.size_ib_qp = Qp::<D>::SIZE;
    ops.create_qp = Some(create::<D>);
    ops.modify_qp = Some(modify::<D>);
    ops.query_qp = Some(query::<D>);
    ops.destroy_qp = Some(object::destroy::<_, D::Qp, _>);
    ops.fill_res_qp_entry = Some(describe::fill::<_, D::Qp>);
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn create<D: Operations>(
    qp: *mut bindings::ib_qp,
    init: *mut bindings::ib_qp_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the device of `qp`, and the other two are those of this call.
        let (driver, init, user) =
            unsafe { (driver_of::<D, _>(qp), &mut *init, User::from_raw(udata)?) };
        let kind = Kind::try_from(init.qp_type).map_err(|_| EOPNOTSUPP)?;
        let request = Request {
            kind,
            capacity: Capacity::from_raw(&init.cap),
            options: Options::from_raw(init)?,
            port: init.port_num.try_into().unwrap_or(0),
            // SAFETY: The consumer holds the objects that it names, which are on this device.
            parents: unsafe { Parents::from_raw(kind, (*qp).pd, init) }.ok_or(EINVAL)?,
        };

        // SAFETY: The core has just allocated `size_ib_qp` zeroed bytes, and frees them only if
        // this fails, or after `destroy_qp`.
        let granted = driver.qp_properties(unsafe {
            Qp::<D>::create(qp, driver.create_qp(request, Qp::<D>::handle(qp), user))?;
            Qp::<D>::from_raw(qp)
        });
        init.cap = granted.capacity.to_raw(init.cap.max_rdma_ctxs);
        let number = match kind {
            Kind::Smi => 0,
            Kind::Gsi => 1,
            _ => granted.number,
        };
        // SAFETY: Nothing reads the field before this returns.
        unsafe { (*qp).qp_num = number };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn modify<D: Operations>(
    qp: *mut bindings::ib_qp,
    attributes: *mut bindings::ib_qp_attr,
    mask: c_int,
    _: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core passes the real queue pair, not an opened XRC target's proxy. The
        // consumer holds it for the call, and passes valid attributes.
        let (qp, attributes) = unsafe { (Qp::<D>::from_raw(qp), &*attributes) };
        // It is large, so it is used where it lies.
        match &mut Modification::from_raw(attributes, mask as u32) {
            Ok(modification) => qp.driver().modify_qp(qp, modification),
            Err(error) => Err(*error),
        }
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn query<D: Operations>(
    qp: *mut bindings::ib_qp,
    attributes: *mut bindings::ib_qp_attr,
    _mask: c_int,
    init: *mut bindings::ib_qp_init_attr,
) -> c_int {
    status(|| {
        // SAFETY: The core passes the real queue pair, which the consumer holds for the call.
        let qp = unsafe { Qp::<D>::from_raw(qp) };
        let properties = qp.driver().qp_properties(qp);
        let cap = || properties.capacity.to_raw(0);
        let found = qp.driver().query_qp(qp)?.to_raw(cap());
        // Both are written whole: the core copies them to a process without clearing them first.
        // SAFETY: They are the caller's places for the result.
        unsafe {
            attributes.write(found);
            init.write(bindings::ib_qp_init_attr {
                cap: cap(),
                qp_type: properties.kind as u32,
                ..properties.options.to_raw()
            });
        }
        Ok(())
    })
}
