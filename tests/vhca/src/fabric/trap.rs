// SPDX-License-Identifier: GPL-2.0

//! Traps: what a node tells the subnet manager unasked, until the manager represses it.

use std::time::{Duration, Instant};

use zerocopy::big_endian::U16;
use zerocopy::{FromZeros, IntoBytes};

use super::attributes::{Notice, NOTICE};
use super::mad::{class, method, Mad};
use super::{Event, Fabric, MadPacket, Port, PortId, PortState};

pub(super) const REPEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A subnet whose manager has gone falls quiet after this many tries.
pub(super) const ATTEMPTS: u8 = 8;

const GENERIC: u8 = 0x80;
const URGENT: u8 = 1;
const SECURITY: u8 = 2;
const INFORMATIONAL: u8 = 4;

pub(super) enum Cause<'a> {
    LinkStateChanged,
    CapabilitiesChanged,
    DescriptionChanged,
    BadMkey(&'a Mad),
}

impl Cause<'_> {
    fn notice(&self, issuer: &Port, node_type: u8) -> Notice {
        let lid = issuer.info.lid;
        let (number, kind, details): (u16, u8, Vec<u8>) = match self {
            Self::LinkStateChanged => (128, URGENT, lid.as_bytes().into()),
            Self::CapabilitiesChanged | Self::DescriptionChanged => {
                // The last bit of the flags "other local changes", and of the changes themselves.
                let other = [0, matches!(self, Self::DescriptionChanged).into()];
                let mask = issuer.info.capability_mask.as_bytes();
                (
                    144,
                    INFORMATIONAL,
                    [&[0; 2], lid.as_bytes(), &other, mask, &other].concat(),
                )
            }
            Self::BadMkey(request) => (
                256,
                SECURITY,
                [
                    &[0; 4],
                    request.directed_slid.as_bytes(),
                    &[request.method, 0],
                    request.attribute.as_bytes(),
                    request.modifier.as_bytes(),
                    request.mkey.as_bytes(),
                ]
                .concat(),
            ),
        };
        let mut notice = Notice {
            generic_and_type: GENERIC | kind,
            producer_type: [0, 0, node_type],
            trap_number: number.into(),
            issuer_lid: lid,
            ..Notice::new_zeroed()
        };
        notice.details[..details.len()].copy_from_slice(&details);
        notice
    }
}

pub(super) struct PendingTrap {
    number: U16,
    mad: Mad,
    due: Instant,
    attempts_left: u8,
}

impl Fabric {
    /// Sends a trap from an end port, in place of any older one of its kind.
    pub(super) fn raise_trap(&mut self, issuer: PortId, cause: Cause<'_>) {
        let port = self.port(issuer);
        if port.info.sm_lid == 0 {
            return;
        }
        let notice = cause.notice(port, self.nodes[issuer.node].node_type());
        let number = notice.trap_number;
        self.traps_raised += 1;
        let mut mad = Mad::new(class::LID_ROUTED, method::TRAP, NOTICE);
        mad.transaction.set(self.traps_raised);
        mad.data = zerocopy::transmute!(notice);

        let due = self.now;
        let traps = &mut self.port_mut(issuer).traps;
        traps.retain(|trap| trap.number != number);
        traps.push(PendingTrap {
            number,
            mad,
            due,
            attempts_left: ATTEMPTS,
        });
        self.send_due_traps(issuer);
    }

    pub(super) fn repress_trap(&mut self, via: PortId, repress: &Mad) {
        // The host's MAD layer owns the upper half of the transaction id.
        let id = |mad: &Mad| mad.transaction.get() as u32;
        let traps = &mut self.port_mut(self.end_port(via)).traps;
        traps.retain(|trap| id(&trap.mad) != id(repress));
    }

    pub(super) fn send_due_traps(&mut self, issuer: PortId) {
        let now = self.now;
        let port = self.port_mut(issuer);
        let (lid, sm_lid, state) = (port.lid(), port.info.sm_lid.get(), port.state());
        let mut due = Vec::new();
        for trap in port.traps.iter_mut().filter(|trap| trap.due <= now) {
            trap.due = now + REPEAT_INTERVAL;
            trap.attempts_left -= 1;
            due.push(trap.mad);
        }
        port.traps.retain(|trap| trap.attempts_left != 0);

        for mad in due {
            if self.is_switch(issuer) {
                self.deliver_mad(issuer, MadPacket::smp(lid, sm_lid, mad));
            } else if state != PortState::Down {
                // Firmware cannot send: it hands the trap to the driver, marked by source LID 0.
                let packet = Box::new(MadPacket::smp(0, lid, mad));
                self.events.push_back(Event::Mad(issuer, packet));
            }
        }
    }
}
