// SPDX-License-Identifier: GPL-2.0

//! Multicast groups.

use super::{
    ah::Gid,
    object::status,
    qp::{self, Qp},
};
use crate::bindings;
use kernel::prelude::*;

/// The verbs of multicast groups. The core calls them for UD QPs only, and does not destroy a QP
/// until each attach that succeeded has had a detach that did.
pub(crate) trait Operations: qp::Operations {
    /// Adds a QP to a group. It may be a member already.
    fn attach(&self, qp: &Self::Qp, group: &Gid) -> Result;

    /// Takes a QP out of a group.
    fn detach(&self, qp: &Self::Qp, group: &Gid) -> Result;
}

pub(super) fn install<D: Operations>(_: &D, ops: &mut bindings::ib_device_ops) {
    ops.attach_mcast = Some(change::<D, true>);
    ops.detach_mcast = Some(change::<D, false>);
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn change<D: Operations, const ATTACH: bool>(
    qp: *mut bindings::ib_qp,
    group: *mut bindings::ib_gid,
    _lid: u16,
) -> c_int {
    // SAFETY: The consumer holds the QP for the call; a UD QP is never a mere handle to a shared
    // one. Every member of the GID's union is plain bytes.
    let (qp, group) = unsafe { (Qp::<D>::from_raw(qp), (*group).raw) };
    status(|| match ATTACH {
        true => qp.driver().attach(qp, &group),
        false => qp.driver().detach(qp, &group),
    })
}
