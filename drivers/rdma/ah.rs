// SPDX-License-Identifier: GPL-2.0

//! Paths through the fabric, and address handles.

use super::{
    object::{self, status, Object},
    pd::{self, Pd},
};
use crate::bindings;
use core::mem::ManuallyDrop;
use kernel::{alloc::Flags, prelude::*};

/// A global identifier, in network byte order.
pub(crate) type Gid = [u8; 16];

/// The fields of a global route header that a consumer chooses.
#[derive(Clone, Copy, Default)]
pub(crate) struct GlobalRoute {
    /// The destination.
    pub(crate) dgid: Gid,
    /// The flow label.
    pub(crate) flow_label: u32,
    /// The source, as an index into the port's GID table.
    pub(crate) sgid_index: u8,
    /// The hop limit.
    pub(crate) hop_limit: u8,
    /// The traffic class.
    pub(crate) traffic_class: u8,
}

/// An InfiniBand path. A process may have put any value in any field.
#[derive(Clone, Copy, Default)]
pub(crate) struct Path {
    /// The local port, from 1.
    pub(crate) port: u8,
    /// The destination LID.
    pub(crate) dlid: u16,
    /// The low bits of the source LID.
    pub(crate) source_path_bits: u8,
    /// The service level.
    pub(crate) service_level: u8,
    /// The rate limit, as an `enum ib_rate`: 0 is none.
    pub(crate) static_rate: u8,
    /// Present if packets carry a global route header.
    pub(crate) global: Option<GlobalRoute>,
}

impl Path {
    pub(super) fn from_raw(raw: &bindings::rdma_ah_attr) -> Self {
        // SAFETY: Both unions hold only integers, so any of their members may be read.
        let (local, dgid) = unsafe { (&*raw.__bindgen_anon_1.ib, *raw.grh.dgid.raw) };
        Self {
            port: raw.port_num.try_into().unwrap_or(0),
            dlid: local.dlid,
            source_path_bits: local.src_path_bits,
            service_level: raw.sl,
            static_rate: raw.static_rate,
            global: (u32::from(raw.ah_flags) & bindings::IB_AH_GRH != 0).then_some(GlobalRoute {
                dgid,
                flow_label: raw.grh.flow_label,
                sgid_index: raw.grh.sgid_index,
                hop_limit: raw.grh.hop_limit,
                traffic_class: raw.grh.traffic_class,
            }),
        }
    }

    pub(super) fn to_raw(self) -> bindings::rdma_ah_attr {
        let mut raw = bindings::rdma_ah_attr {
            sl: self.service_level,
            static_rate: self.static_rate,
            port_num: self.port.into(),
            type_: bindings::RDMA_AH_ATTR_TYPE_IB,
            ..Default::default()
        };
        raw.__bindgen_anon_1.ib = ManuallyDrop::new(bindings::ib_ah_attr {
            dlid: self.dlid,
            src_path_bits: self.source_path_bits,
        });
        if let Some(global) = self.global {
            raw.ah_flags = bindings::IB_AH_GRH as u8;
            raw.grh.dgid.raw = ManuallyDrop::new(global.dgid);
            raw.grh.flow_label = global.flow_label;
            raw.grh.sgid_index = global.sgid_index;
            raw.grh.hop_limit = global.hop_limit;
            raw.grh.traffic_class = global.traffic_class;
        }
        raw
    }
}

/// The `enum ib_rate` as a multiple of 2.5 Gb/s, if it is a whole one.
pub(crate) fn rate_to_multiple(rate: u8) -> Option<u32> {
    // SAFETY: The function accepts any value.
    unsafe { bindings::ib_rate_to_mult(rate.into()) }
        .try_into()
        .ok()
}

/// The `enum ib_rate` for a multiple of 2.5 Gb/s, or 0 if there is none.
pub(crate) fn multiple_to_rate(multiple: u32) -> u8 {
    // SAFETY: The function accepts any value.
    unsafe { bindings::mult_to_ib_rate(multiple as c_int) as u8 }
}

/// The address handle of a kernel consumer.
pub(crate) type Ah<D> = Object<D, bindings::ib_ah, <D as Operations>::Ah>;

/// What a new address handle is made of.
pub(crate) struct Request<'a, D: Operations> {
    /// Its domain.
    pub(crate) pd: &'a Pd<D>,
    /// Its path.
    pub(crate) path: Path,
    /// The GID that a global route's source index stands for now.
    pub(crate) source_gid: Gid,
    /// How memory may be allocated.
    pub(crate) flags: Flags,
}

/// The verbs of address handles. Neither they nor the handle's `Drop` may sleep.
pub(crate) trait Operations: pd::Operations {
    /// The driver's data for an address handle.
    type Ah: Send + Sync;

    /// Creates an address handle.
    fn create_ah(&self, request: &Request<'_, Self>) -> impl PinInit<Self::Ah, Error>;

    /// The path of an address handle.
    fn query_ah(&self, ah: &Self::Ah) -> Path;
}

pub(super) fn install<D: Operations>(_: &D, ops: &mut bindings::ib_device_ops) {
    ops.size_ib_ah = Ah::<D>::SIZE;
    ops.create_ah = Some(create::<D>);
    ops.query_ah = Some(query::<D>);
    ops.destroy_ah = Some(object::destroy::<_, D::Ah, _>);
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn create<D: Operations>(
    ah: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core has set the domain of `ah`, and its source GID's entry, if any, which it holds
    // and which does not change. It passes valid attributes.
    let request = unsafe {
        Request {
            pd: Pd::<D>::from_raw((*ah).pd),
            path: Path::from_raw(&*(*init).ah_attr),
            source_gid: (*ah)
                .sgid_attr
                .as_ref()
                .map_or([0; 16], |entry| *entry.gid.raw),
            flags: match (*init).flags & bindings::RDMA_CREATE_AH_SLEEPABLE {
                0 => GFP_ATOMIC,
                _ => GFP_KERNEL,
            },
        }
    };
    // SAFETY: The core has just allocated `size_ib_ah` zeroed bytes.
    status(|| unsafe { Ah::<D>::create(ah, request.pd.driver().create_ah(&request)) })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn query<D: Operations>(
    ah: *mut bindings::ib_ah,
    path: *mut bindings::rdma_ah_attr,
) -> c_int {
    // SAFETY: The consumer holds the handle for the call.
    let ah = unsafe { Ah::<D>::from_raw(ah) };
    // SAFETY: `path` is the caller's place for the result.
    unsafe { path.write(ah.driver().query_ah(ah).to_raw()) };
    0
}
