// SPDX-License-Identifier: GPL-2.0

//! The verbs, for every family.
//!
//! [`Device`] is generic over the family and implements the traits of [`crate::rdma`].

mod address;
pub(crate) mod data;
mod device;
mod domain;
mod family;
mod multicast;
mod ports;
pub(crate) mod queues;
mod region;
mod retained;
mod sysfs;

pub(crate) use address::{Ah, InEachSend, Placement, Segment};
pub(crate) use device::{register, Device};
pub(crate) use domain::{Context, Domain, Pd, Xrcd};
pub(crate) use family::Family;
pub(crate) use ports::{PortCommand, Ports};
pub(crate) use region::Mr;
pub(crate) use retained::Retained;
