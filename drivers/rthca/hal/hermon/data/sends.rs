// SPDX-License-Identifier: GPL-2.0

//! Sends that describe themselves, in a ring that the card prefetches.
//!
//! The lines that the card may prefetch next are kept stamped, so that it does not take a stale one
//! for part of a new WQE. In a ring that shrinks its WQEs, each takes as many blocks as it needs,
//! and a NOP pads the end of the ring where the next would not fit.

use super::requests;
use crate::{
    hw::{
        common::{
            wqe::{self, Inline, Opcode, LINE, UNIT},
            AddressVector,
        },
        hermon::{
            doorbell::SendDoorbell,
            wqe::{Control, RawControl, STAMP},
        },
    },
    plan::sizing::{inline_end, PairGeometry, Transport},
    rdma::{
        ah, mr,
        work::{Connected, Datagram, SendFlags},
    },
    support::{mmio::Register, opaque},
    verbs::{
        self,
        data::{
            options_table, put_inline, write_barrier, Binding, Body, Engine, Mark, Options,
            Outline, Place, Role, Route, SendEngine, Shared, Slots, Span, Target,
        },
        Ah, Mr,
    },
};
use kernel::prelude::*;

/// The raw owner bit.
const OWNER: u32 = Control::new().with_owner(true).raw()[0];
/// The raw stamp of the first pass, and of all passes if WQEs do not shrink.
const FIRST_STAMP: u32 = STAMP.to_be() | OWNER;

const OPTIONS: &[Options; SendFlags::COMBINATIONS] = &options_table!(Outline::NONE, |flags| {
    let [_, _, control, _] = Control::new()
        .with_completion(if flags.signaled() {
            Control::SIGNALED
        } else {
            0
        })
        .with_solicited(flags.solicited())
        .with_ip_checksum(flags.checksum())
        .with_transport_checksum(flags.checksum())
        .raw();
    control
});

pub(crate) struct Sends {
    register: Register<u32>,
    doorbell: u32,
    /// Every request has these.
    implied: SendFlags,
    shrinks: bool,
    /// How far ahead of the next WQE the stamps end, at [`Mark::Companion`].
    spare_blocks: u32,
    /// The raw stamp for there. Its owner bit is the one that is not valid on the coming pass.
    stamp: Shared<u32>,
    /// For a UD QP, whose NOPs must name its domain and its port.
    datagram_pd: Option<u32>,
    port: Shared<u32>,
}

/// Hands a WQE to the card. Until now, its owner bit has been the one that is not valid.
#[inline(always)]
fn hand_over(place: Place<'_, Sends>, outline: Outline) {
    let control = place.first_unit();
    let [opcode, size] = outline.raw();
    control.put_word(4, size);
    let owner = !control.word(0) & OWNER;
    write_barrier();
    control.put_word(0, owner | opcode);
}

impl Sends {
    /// Moves past the blocks of a WQE that shrank, and stamps as many.
    #[inline(always)]
    fn pass_blocks<'a>(&self, mut place: Place<'a, Self>, bytes: usize) -> Place<'a, Self> {
        let mut ahead = place.slots().at(Mark::Companion);
        let (mut stamp, mut left) = (self.stamp.get(), bytes as isize);
        let block_bytes = ahead.block().len();
        loop {
            ahead.first_unit().put_word(0, stamp);
            if block_bytes > LINE {
                opaque::seldom();
                ahead.block().stamp_lines(1, block_bytes, stamp);
            }
            (place, ahead) = (place.next(), ahead.next());
            if ahead.is_first() {
                opaque::seldom();
                stamp ^= OWNER;
                self.stamp.set(stamp);
            }
            left = left.wrapping_sub_unsigned(block_bytes);
            if left <= 0 {
                break;
            }
        }
        ahead.remember(Mark::Companion);
        place
    }

    /// Copies a WQE from the staging area, since it may cross a page or the end of the ring.
    #[cold]
    #[inline(never)]
    fn copy_in<'a>(&self, mut place: Place<'a, Self>, bytes: usize) -> Place<'a, Self> {
        let (staged, ring) = (place.target().whole(), *place.slots().ring());
        let left = ring.slots.wrapping_sub(place.index()) as usize;
        let left = left.wrapping_shl(ring.log_stride.into());
        if left < bytes {
            place = self.pad(place, left);
        }

        let (mut block, mut offset) = (place, 0);
        for line in (0..bytes).step_by(LINE) {
            if offset == block.block().len() {
                (block, offset) = (block.next(), 0);
            }
            // The first word of a line ends its stamp, and those of the WQE are yet to come.
            let lead = if line == 0 { 8 } else { 4 };
            let len = bytes.wrapping_sub(line).min(LINE).wrapping_sub(lead);
            (block.block()).copy_from(offset | lead, staged, line | lead, len);
            if line != 0 {
                write_barrier();
                block.block().put_word(offset, staged.word(line));
            }
            offset = offset.wrapping_add(LINE);
        }
        place
    }

    /// Fills the last `bytes` of the ring with a NOP that never completes.
    fn pad<'a>(&self, place: Place<'a, Self>, bytes: usize) -> Place<'a, Self> {
        let wqe = place.block();
        wqe.put_pair(8, [0, 0]);
        let mut used = Control::SIZE;
        if let Some(pd) = self.datagram_pd {
            let vector = AddressVector::new()
                .with_pd(pd)
                .with_port(self.port.get() as u8);
            let segment = wqe::Datagram::new().with_address(zerocopy::transmute!(vector));
            wqe.put(used, segment.raw());
            used = Control::SIZE + wqe::Datagram::SIZE;
        }
        if let Some(filler) = bytes.checked_sub(used.wrapping_add(Inline::SIZE)) {
            let (block, offset) = match used < wqe.len() {
                true => (wqe, used),
                false => (place.next().block(), 0),
            };
            block.put(offset, Inline::of(filler as u32).raw());
        }
        let [silent, ..] = Control::new().with_no_error_completion(true).raw();
        let nop = Outline::of(Opcode::Nop).with_units((bytes / UNIT) as u32);
        hand_over(place, nop.with(Outline::from_raw([silent, 0])));
        self.pass_blocks(place, bytes)
    }
}

impl Engine for Sends {
    const ROLE: Role = Role::Send;
    const CLIPS: bool = true;
    const STAMPED: bool = true;

    type Batch<'a> = ();

    fn prepare(&self, slots: &Slots<Self>) {
        for place in slots.iter() {
            let block = place.block();
            block.stamp_lines(0, block.len(), FIRST_STAMP);
            if !self.shrinks {
                let unused = Control::new().with_owner(true);
                block.put(0, unused.with_units((block.len() / UNIT) as u8).raw());
            }
        }
        self.stamp.set(FIRST_STAMP);
        if let Some(ahead) = slots.get(self.spare_blocks) {
            ahead.remember(Mark::Companion);
        }
    }

    #[inline(always)]
    fn begin(slots: &Slots<Self>) -> (Place<'_, Self>, ()) {
        (slots.at(Mark::Next), ())
    }

    #[inline(always)]
    fn settle<'a>(&self, place: Place<'a, Self>, outline: Outline) -> Place<'a, Self> {
        match place.is_clipped() {
            true => self.copy_in(place, outline.bytes()),
            false => place,
        }
    }

    #[inline(always)]
    fn publish<'a>(
        &self,
        (): &mut (),
        place: Place<'a, Self>,
        outline: Outline,
    ) -> Place<'a, Self> {
        hand_over(place, outline);
        if self.shrinks {
            return self.pass_blocks(place, outline.bytes());
        }
        // The owner bit guards the first line, so only a longer WQE leaves any to stamp.
        let ahead = place.slots().at(Mark::Companion);
        let units = Control::from_raw([0, ahead.first_unit().word(4), 0, 0]).units();
        if usize::from(units) > LINE / UNIT {
            let bytes = usize::from(units).wrapping_mul(UNIT);
            ahead.block().stamp_lines(1, bytes, FIRST_STAMP);
        }
        ahead.next().remember(Mark::Companion);
        place.next()
    }

    #[inline(always)]
    fn ring(&self, (): (), next: Place<'_, Self>, _: u32, _: u32) {
        next.remember(Mark::Next);
        self.register.write_raw(self.doorbell);
    }
}

impl SendEngine for Sends {
    const SEND_INVALIDATE: Opcode = Opcode::SendInvalidate;

    fn new(
        binding: &Binding<'_>,
        geometry: &PairGeometry,
        signal_all: bool,
        pd: u32,
    ) -> Result<Self> {
        let [doorbell] = SendDoorbell::new().with_qpn(binding.number).raw();
        let is_datagram = matches!(
            geometry.transport,
            Transport::Datagram | Transport::LargeSendDatagram
        );
        Ok(Self {
            register: (binding.card.memory.doorbells).register(SendDoorbell::OFFSET)?,
            doorbell,
            implied: SendFlags::signaled_if(signal_all),
            shrinks: geometry.largest_send > geometry.send.stride(),
            spare_blocks: geometry.spare_slots,
            stamp: Shared::new(FIRST_STAMP),
            datagram_pd: is_datagram.then_some(pd),
            port: Shared::new(0),
        })
    }

    fn set_port(&self, port: u8) {
        self.port.set(port.into());
    }

    #[inline(always)]
    fn options(&self, flags: SendFlags) -> Options {
        (flags | self.implied).choose(OPTIONS)
    }

    fn raw_control(&self, route: Route, flags: SendFlags) -> [u32; 2] {
        let signaled = (flags | self.implied).signaled();
        let [_, _, options, destination] = RawControl::new()
            .with_completion(if signaled { Control::SIGNALED } else { 0 })
            .with_management_lane(route.management_lane)
            .with_source_lid_given(route.source_lid_given)
            .with_service_level(route.service_level)
            .with_destination_lid(route.destination_lid)
            .raw();
        [options, destination]
    }

    fn packet_header_units(bytes: usize) -> usize {
        (inline_end(UNIT as u32, bytes as u32) as usize / UNIT).saturating_sub(1)
    }

    fn put_packet_headers(&self, _: Place<'_, Self>, wqe: Span<'_>, headers: &[u8]) {
        put_inline::<Self>(wqe, UNIT, core::iter::once(headers));
    }

    #[inline(always)]
    fn build_key_change<D: mr::Operations<Mr = Mr>>(
        target: Target<'_, Self>,
        request: Connected<'_, D>,
    ) -> Option<Body> {
        requests::key_change(target, request)
    }

    fn build_masked_atomic<D: mr::Operations>(
        target: Target<'_, Self>,
        request: Connected<'_, D>,
    ) -> Option<Body> {
        requests::masked_atomic(target, request)
    }

    fn build_large_send<F: verbs::Family, D: ah::Operations<Ah = Ah<F>>>(
        target: Target<'_, Self>,
        request: Datagram<'_, D>,
    ) -> Option<Body> {
        requests::large_send(target, request)
    }
}
