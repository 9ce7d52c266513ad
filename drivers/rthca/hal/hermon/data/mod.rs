// SPDX-License-Identifier: GPL-2.0

//! Hermon's queues.

mod completions;
mod requests;
mod sends;

use super::Hermon;
use crate::{
    hal::common::data::{Header, Recorded},
    hw::hermon::wqe::SharedLink,
    verbs::data::{Family, Place, Role},
};

impl Family for Hermon {
    type Sends = sends::Sends;
    type Receives = Recorded<Receive>;
    type SharedReceives = Recorded<SharedReceive>;
    type Completions = completions::Completions;
}

/// A receive is only a scatter list.
pub(crate) struct Receive;

impl Header for Receive {
    const ROLE: Role = Role::Receive;
    const UNITS: usize = 0;

    fn link(_: Place<'_, Recorded<Self>>, _: Place<'_, Recorded<Self>>) {}
}

pub(crate) struct SharedReceive;

impl Header for SharedReceive {
    const ROLE: Role = Role::Shared;
    const UNITS: usize = 1;

    #[inline(always)]
    fn link(place: Place<'_, Recorded<Self>>, next: Place<'_, Recorded<Self>>) {
        let [link, ..] = SharedLink::new().with_next_index(next.index() as u16).raw();
        place.first_unit().put_word(0, link);
    }
}
