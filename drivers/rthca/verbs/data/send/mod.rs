// SPDX-License-Identifier: GPL-2.0

//! Send queues.
//!
//! Each `build` function writes a WQE but for its first two words, which are the engine's, and
//! returns `None` for a request that is not its own or that does not fit. Those for the common
//! requests are inlined. The others are in [`rare`] and [`management`].

mod management;
mod rare;

pub(crate) use management::{Management, Route};
pub(crate) use rare::{admit_atomic, put_inline};

use super::{
    primitives::Admitted, queue::WorkQueue, Binding, Family, Outline, Place, SendEngine, Slots,
    Span, Target,
};
use crate::{
    hw::common::wqe::{self, Opcode, RemoteAddress, UNIT},
    plan::sizing::{PairGeometry, Transport},
    rdma::{
        ah,
        work::{self, Connected, Datagram, List, Posted, Remote, SendRequest},
    },
    support::worker::Alarm,
    verbs::{self, queues, Ah, Device},
};
use kernel::{prelude::*, sync::Arc};

/// Where every family has the options of a send, and after them its immediate data.
const OPTIONS_OFFSET: usize = 8;
/// Where a datagram names its QP, after the address.
const DESTINATION_OFFSET: usize = UNIT + size_of::<verbs::Segment>();
const DATAGRAM_UNITS: usize = 1 + wqe::Datagram::SIZE / UNIT;

/// The options of a send, as raw bits.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub(crate) control: u32,
    /// As in [`Outline::fence`].
    pub(crate) fence: u32,
}

/// Builds the [`Options`] of every combination of flags, at compile time.
macro_rules! options_table {
    (|$flags:ident| $options:expr) => {{
        let mut table = [Options {
            control: 0,
            fence: 0,
        }; SendFlags::COMBINATIONS];
        let mut rest: &mut [Options] = &mut table;
        while let [earlier @ .., last] = rest {
            let $flags = SendFlags::from_index(earlier.len());
            *last = $options;
            rest = earlier;
        }
        table
    }};
}
pub(crate) use options_table;

/// A send whose segments have been written, all but the first.
#[derive(Clone, Copy)]
pub(crate) struct Body {
    pub(crate) units: u32,
    /// As in [`Outline::opcode`].
    pub(crate) opcode: u32,
    /// Raw options that the opcode implies.
    pub(crate) control: u32,
    pub(crate) immediate: u32,
}

impl Body {
    /// One with no options of its own and no immediate data.
    #[inline(always)]
    pub(crate) const fn new(opcode: Opcode, units: u32) -> Self {
        Self {
            units,
            opcode: raw_opcode(opcode),
            control: 0,
            immediate: 0,
        }
    }

    /// That of a request with one of the five opcodes that move data.
    #[inline(always)]
    fn of_transfer(request: SendRequest<'_>, units: u32) -> Option<Self> {
        /// By the request's opcode: the card's, and the bits of the immediate data that count.
        const TRANSFERS: &[(u32, u32); 5] = &[
            (raw_opcode(Opcode::RdmaWrite), 0),
            (raw_opcode(Opcode::RdmaWriteImmediate), u32::MAX),
            (raw_opcode(Opcode::Send), 0),
            (raw_opcode(Opcode::SendImmediate), u32::MAX),
            (raw_opcode(Opcode::RdmaRead), 0),
        ];
        let &(opcode, mask) = TRANSFERS.get(request.opcode().index())?;
        Some(Self {
            units,
            opcode,
            control: 0,
            immediate: request.immediate() & mask,
        })
    }
}

/// An opcode as in [`Outline::opcode`].
pub(crate) const fn raw_opcode(opcode: Opcode) -> u32 {
    (opcode.code() as u32).to_be()
}

/// The send queue of a kernel consumer's QP.
#[pin_data]
#[repr(C)]
pub(super) struct SendQueue<F: Family> {
    #[pin]
    pub(super) queue: WorkQueue<F::Sends>,
    /// The list of an RDMA read is shorter than this, which is 0 if the transport has none.
    read_bound: u32,
    inline_bytes: u32,
    pub(super) management: management::State,
}

impl<F: Family> SendQueue<F> {
    pub(super) fn new(
        binding: &Binding<'_>,
        geometry: &PairGeometry,
        engine: F::Sends,
        management: Option<Management>,
        waker: Arc<Alarm>,
    ) -> Result<impl PinInit<Self>> {
        let (granted, room) = (geometry.granted, geometry.largest_send as usize);
        let slots = Slots::new(binding.memory, geometry.send, room, granted.send_entries)?;
        let read_bound = match geometry.transport {
            Transport::Reliable | Transport::XrcInitiator => {
                geometry.read_entries.saturating_add(1)
            }
            _ => 0,
        };
        Ok(pin_init!(Self {
            queue <- WorkQueue::new(slots, engine, granted.send_depth, Some(waker)),
            read_bound,
            inline_bytes: granted.inline_bytes,
            management: management::State::new(management),
        }))
    }

    fn is_reliable(&self) -> bool {
        self.read_bound != 0
    }

    /// Adds the options and the immediate data.
    #[inline(always)]
    fn seal(&self, target: Target<'_, F::Sends>, request: SendRequest<'_>, body: Body) -> Outline {
        let options = self.queue.engine.options(request.flags());
        let words = [options.control | body.control, body.immediate];
        target.first_unit().put(OPTIONS_OFFSET, words);
        Outline {
            units: body.units,
            opcode: body.opcode,
            fence: options.fence,
        }
    }
}

impl<F: queues::Family> SendQueue<F> {
    #[inline(always)]
    pub(super) fn post_connected<'a>(
        &self,
        first: Connected<'a, Device<F>>,
    ) -> Posted<Connected<'a, Device<F>>> {
        let build = |place: Place<'_, F::Sends>, request: Connected<'a, Device<F>>| {
            let target = place.target();
            Some(self.seal(target, *request, self.build_connected(target, request)?))
        };
        match self.queue.post_alone(first, build) {
            true => Ok(()),
            false => self.post_connected_chain(first),
        }
    }

    #[inline(never)]
    fn post_connected_chain<'a>(
        &self,
        first: Connected<'a, Device<F>>,
    ) -> Posted<Connected<'a, Device<F>>> {
        self.queue.post_chain(first, |place, request| {
            let target = place.target();
            let body = match self.build_connected(target, request) {
                Some(body) => body,
                None => self.build_rare_connected(target, request)?,
            };
            Some(self.seal(target, *request, body))
        })
    }

    #[inline(always)]
    pub(super) fn post_datagrams<'a>(
        &self,
        first: Datagram<'a, Device<F>>,
    ) -> Posted<Datagram<'a, Device<F>>> {
        let build = |place: Place<'_, F::Sends>, request: Datagram<'a, Device<F>>| {
            let target = place.target();
            Some(self.seal(target, *request, Self::build_datagram(target, request)?))
        };
        match self.queue.post_alone(first, build) {
            true => Ok(()),
            false => self.post_datagram_chain(first),
        }
    }

    #[inline(never)]
    fn post_datagram_chain<'a>(
        &self,
        first: Datagram<'a, Device<F>>,
    ) -> Posted<Datagram<'a, Device<F>>> {
        self.queue.post_chain(first, |place, request| {
            let target = place.target();
            let body = match Self::build_datagram(target, request) {
                Some(body) => body,
                None => self.build_rare_datagram(target, request)?,
            };
            Some(self.seal(target, *request, body))
        })
    }

    /// Builds a send, write or read whose data is not inline, or a change of key.
    #[inline(always)]
    fn build_connected(
        &self,
        target: Target<'_, F::Sends>,
        request: Connected<'_, Device<F>>,
    ) -> Option<Body> {
        if request.flags().inline() {
            return None;
        }
        let list = if request.opcode().is_plain_send() {
            target.admit(1, request.list())?
        } else if let Some(remote) = request.remote() {
            self.admit_remote(target, request.opcode(), remote, request.list())?
        } else {
            return F::Sends::build_key_change(target, request);
        };
        list.write();
        Body::of_transfer(*request, list.units())
    }

    /// Makes room for the list of a write or read, and writes the far end before it.
    #[inline(always)]
    fn admit_remote<'a>(
        &self,
        target: Target<'a, F::Sends>,
        opcode: work::Opcode,
        remote: Remote,
        list: List<'a>,
    ) -> Option<Admitted<'a, F::Sends>> {
        if list.len() >= self.read_bound && opcode == work::Opcode::READ {
            return None;
        }
        let list = target.admit(2, list)?;
        put_remote(list.header(), remote);
        Some(list)
    }

    /// Builds a datagram whose data is not inline.
    #[inline(always)]
    fn build_datagram(
        target: Target<'_, F::Sends>,
        request: Datagram<'_, Device<F>>,
    ) -> Option<Body> {
        if request.flags().inline() || !request.opcode().is_plain_send() {
            return None;
        }
        let list = admit_datagram(target, request, 0, request.list())?;
        list.write();
        Body::of_transfer(*request, list.units())
    }
}

/// Writes the second unit of a write, read or atomic operation.
#[inline(always)]
fn put_remote(wqe: Span<'_>, remote: Remote) {
    let [_, _, key, reserved] = RemoteAddress::new().with_remote_key(remote.key).raw();
    wqe.put_double(UNIT, remote.address.to_be());
    wqe.put_pair(UNIT + 8, [key, reserved]);
}

/// Writes where a datagram goes, and makes room for `more` units and then for `list`.
#[inline(always)]
pub(crate) fn admit_datagram<'a, E: SendEngine, F: verbs::Family, D: ah::Operations<Ah = Ah<F>>>(
    target: Target<'a, E>,
    request: Datagram<'_, D>,
    more: usize,
    list: List<'a>,
) -> Option<Admitted<'a, E>> {
    let list = target.admit(DATAGRAM_UNITS.saturating_add(more), list)?;
    let to = request.addressee()?;
    let address = &to.handle.destination().segment;
    list.header().put_bytes(UNIT, address);
    let words = [to.qpn.to_be(), to.qkey.to_be(), 0, 0];
    list.header().put(DESTINATION_OFFSET, words);
    Some(list)
}
