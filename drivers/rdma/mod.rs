// SPDX-License-Identifier: GPL-2.0

//! A safe face of the RDMA core, for drivers of InfiniBand channel adapters on PCI.
//!
//! A driver has one type for its device. That type implements [`Driver`] and the `Operations`
//! trait of each module here, and is handed to [`Registration::new`]. The callbacks are compiled
//! for that type, so the core calls the driver's code with no further indirection.
//!
//! The core allocates most objects itself. The driver's data is initialised in place behind the
//! core's structure ([`object::Object`]) and dropped when the object is destroyed, so destruction
//! cannot fail. References to objects last for one callback; what two objects share goes in an
//! `Arc`. Events are raised through the handles of [`event`].
//!
//! C header: `include/rdma/ib_verbs.h`

pub(crate) mod ah;
pub(crate) mod attributes;
pub(crate) mod context;
pub(crate) mod counters;
pub(crate) mod cq;
pub(crate) mod describe;
pub(crate) mod event;
pub(crate) mod mad;
pub(crate) mod mr;
pub(crate) mod multicast;
pub(crate) mod object;
pub(crate) mod pd;
pub(crate) mod port;
pub(crate) mod qp;
pub(crate) mod restrack;
pub(crate) mod srq;
pub(crate) mod sysfs;
pub(crate) mod umem;
pub(crate) mod work;

mod device;
mod provider;
mod registration;
mod udata;

pub(crate) use device::{Abi, Driver, NodeDescription};
pub(crate) use registration::Registration;
pub(crate) use udata::{Udata, User};
