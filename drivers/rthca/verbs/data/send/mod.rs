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
    primitives::Admitted, queue::WorkQueue, Binding, Family, Outline, SendEngine, Slots, Span,
    Target,
};
use crate::{
    hw::common::wqe::{self, Opcode, RemoteAddress, UNIT},
    plan::sizing::{PairGeometry, Transport},
    rdma::{
        ah,
        work::{
            self, Connected, Datagram, List, Posted, Refusal, Remote, Request, SendFlags,
            SendRequest,
        },
    },
    support::{opaque, worker::Alarm},
    verbs::{self, queues, Ah, Device},
};
use kernel::{prelude::*, sync::Arc};

/// Where every family has the options of a send, and after them its immediate data.
const OPTIONS_OFFSET: usize = 8;
/// Where a datagram names its QP, after the address.
const DESTINATION_OFFSET: usize = UNIT + size_of::<verbs::Segment>();
const DATAGRAM_UNITS: usize = 1 + wqe::Datagram::SIZE / UNIT;

/// The options of a send.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// The raw word at [`OPTIONS_OFFSET`].
    pub(crate) control: u32,
    /// The fence, and what the engine wants in every outline.
    pub(crate) outline: Outline,
}

/// Builds the [`Options`] of every combination of flags at compile time, given what every outline has and
/// their raw word.
macro_rules! options_table {
    ($outline:expr, |$flags:ident| $control:expr) => {{
        let (control, outline) = (0, $outline);
        let mut table = [Options { control, outline }; SendFlags::COMBINATIONS];
        let mut rest: &mut [Options] = &mut table;
        while let [earlier @ .., last] = rest {
            let $flags = SendFlags::from_index(earlier.len());
            last.control = $control;
            if $flags.fence() {
                last.outline = outline.with(Outline::FENCE);
            }
            rest = earlier;
        }
        table
    }};
}
pub(crate) use options_table;

/// What the opcode and the size of a send put into its first unit.
#[derive(Clone, Copy)]
pub(crate) struct Body {
    pub(crate) outline: Outline,
    /// Raw options that the opcode implies.
    pub(crate) control: u32,
    pub(crate) immediate: u32,
}

impl Body {
    /// One with no options of its own and no immediate data.
    #[inline(always)]
    pub(crate) const fn new(opcode: Opcode, units: u32) -> Self {
        Self {
            outline: Outline::of(opcode).with_units(units),
            control: 0,
            immediate: 0,
        }
    }

    /// That of a request with one of the five opcodes that move data.
    #[inline(always)]
    fn of_transfer(request: SendRequest<'_>, opcode: work::Opcode, units: u32) -> Option<Self> {
        /// By the request's opcode: the card's, and the bits of the immediate data that count.
        const TRANSFERS: (&[Outline; 5], &[u32; 5]) = (
            &[
                Outline::of(Opcode::RdmaWrite),
                Outline::of(Opcode::RdmaWriteImmediate),
                Outline::of(Opcode::Send),
                Outline::of(Opcode::SendImmediate),
                Outline::of(Opcode::RdmaRead),
            ],
            &[0, u32::MAX, 0, u32::MAX, 0],
        );
        Some(Self {
            outline: TRANSFERS.0.get(opcode.index())?.with_units(units),
            control: 0,
            immediate: request.immediate() & TRANSFERS.1.get(opcode.index())?,
        })
    }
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

    /// Writes the options and the immediate data.
    #[inline(always)]
    fn seal(&self, target: Target<'_, F::Sends>, flags: SendFlags, body: Body) -> Outline {
        let (options, unit) = (self.queue.engine.options(flags), target.first_unit());
        unit.put_word(OPTIONS_OFFSET, options.control | body.control);
        unit.put_word(OPTIONS_OFFSET + 4, body.immediate);
        body.outline.with(options.outline)
    }
}

impl<F: queues::Family> SendQueue<F> {
    #[inline(always)]
    pub(super) fn post_connected<'a>(
        &self,
        first: Connected<'a, Device<F>>,
        refusal: Refusal<'_, Connected<'a, Device<F>>>,
    ) -> Posted {
        match first.next() {
            None => self.post_connected_alone(first, refusal),
            Some(_) => self.post_connected_chain(first, refusal),
        }
    }

    #[inline(always)]
    fn post_connected_alone<'a>(
        &self,
        first: Connected<'a, Device<F>>,
        refusal: Refusal<'_, Connected<'a, Device<F>>>,
    ) -> Posted {
        match (self.queue).post_alone(first, |place, request| {
            self.build_connected(place.target(), request)
        }) {
            true => Posted::ALL,
            false => self.post_connected_chain(first, refusal),
        }
    }

    #[inline(never)]
    fn post_connected_chain<'a>(
        &self,
        first: Connected<'a, Device<F>>,
        refusal: Refusal<'_, Connected<'a, Device<F>>>,
    ) -> Posted {
        self.queue.post_chain(first, refusal, |place, request| {
            (self.build_connected(place.target(), request))
                .or_else(|| self.build_rare_connected(place.target(), request))
        })
    }

    #[inline(always)]
    pub(super) fn post_datagrams<'a>(
        &self,
        first: Datagram<'a, Device<F>>,
        refusal: Refusal<'_, Datagram<'a, Device<F>>>,
    ) -> Posted {
        match first.next() {
            None => self.post_datagram_alone(first, refusal),
            Some(_) => self.post_datagram_chain(first, refusal),
        }
    }

    #[inline(always)]
    fn post_datagram_alone<'a>(
        &self,
        first: Datagram<'a, Device<F>>,
        refusal: Refusal<'_, Datagram<'a, Device<F>>>,
    ) -> Posted {
        match (self.queue).post_alone(first, |place, request| {
            self.build_datagram(place.target(), request)
        }) {
            true => Posted::ALL,
            false => self.post_datagram_chain(first, refusal),
        }
    }

    #[inline(never)]
    fn post_datagram_chain<'a>(
        &self,
        first: Datagram<'a, Device<F>>,
        refusal: Refusal<'_, Datagram<'a, Device<F>>>,
    ) -> Posted {
        self.queue.post_chain(first, refusal, |place, request| {
            (self.build_datagram(place.target(), request))
                .or_else(|| self.build_rare_datagram(place.target(), request))
        })
    }

    /// Builds a send, write or read whose data is not inline, or a change of key.
    #[inline(always)]
    fn build_connected(
        &self,
        target: Target<'_, F::Sends>,
        request: Connected<'_, Device<F>>,
    ) -> Option<Outline> {
        let (opcode, flags) = (request.opcode(), request.flags());
        if !opcode.is_transfer() {
            return Some(self.seal(target, flags, F::Sends::build_key_change(target, request)?));
        }
        if flags.inline() {
            opaque::seldom();
            return None;
        }
        // Each arm gets its own copy, in which the size of the header is a constant.
        match request.remote() {
            Some(remote) => {
                let list = self.admit_remote(target, opcode, remote, request.list())?;
                self.finish_transfer(target, *request, (opcode, flags), list)
            }
            None => self.finish_transfer(
                target,
                *request,
                (opcode, flags),
                target.admit(1, request.list())?,
            ),
        }
    }

    /// Writes the first unit and the list of a send, write or read.
    #[inline(always)]
    fn finish_transfer(
        &self,
        target: Target<'_, F::Sends>,
        request: SendRequest<'_>,
        (opcode, flags): (work::Opcode, SendFlags),
        list: Admitted<'_, F::Sends>,
    ) -> Option<Outline> {
        let outline = self.seal(
            target,
            flags,
            Body::of_transfer(request, opcode, list.units())?,
        );
        list.write();
        Some(outline)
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
        if opcode == work::Opcode::READ && list.len() >= self.read_bound {
            return None;
        }
        let list = target.admit(2, list)?;
        put_remote(list.header(), remote);
        Some(list)
    }

    /// Builds a datagram whose data is not inline.
    #[inline(always)]
    fn build_datagram(
        &self,
        target: Target<'_, F::Sends>,
        request: Datagram<'_, Device<F>>,
    ) -> Option<Outline> {
        let (opcode, flags) = (request.opcode(), request.flags());
        if !opcode.is_plain_send() {
            return None;
        }
        if flags.inline() {
            opaque::seldom();
            return None;
        }
        let list = admit_datagram(target, request, 0, request.list())?;
        self.finish_transfer(target, *request, (opcode, flags), list)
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
    list.header()
        .put_bytes(UNIT, address.get(..E::ADDRESS_BYTES)?);
    list.header()
        .put(DESTINATION_OFFSET, [to.qpn.to_be(), to.qkey.to_be()]);
    if E::CLIPS {
        // Elsewhere nothing is ever stored here.
        list.header().put_double(DESTINATION_OFFSET + 8, 0);
    }
    Some(list)
}
