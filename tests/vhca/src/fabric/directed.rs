// SPDX-License-Identifier: GPL-2.0

//! A switch's handling of directed-route SMPs. On a card that is the host's job.
//!
//! A route may begin and end with a LID-routed part. Between them the hop pointer counts up on
//! the way out, and down on the way back.

use super::mad::{Mad, PERMISSIVE_LID};
use super::{Fabric, MadPacket, PortId};

/// The direction bit, in the status field.
pub(super) const RETURNING: u16 = 0x8000;

impl Fabric {
    /// Handles an SMP from `slid` that entered a switch through `via`.
    pub(super) fn direct(&mut self, via: PortId, slid: u16, smp: Mad) {
        if usize::from(smp.hop_count) >= smp.initial_path.len()
            || smp.hop_pointer > smp.hop_count + 1
        {
            self.port_mut(via).counters.management_drops += 1;
        } else if smp.status.get() & RETURNING == 0 {
            self.direct_outward(via, slid, smp);
        } else {
            self.direct_homeward(via, smp);
        }
    }

    fn direct_outward(&mut self, via: PortId, slid: u16, mut smp: Mad) {
        let hop = usize::from(smp.hop_pointer);
        let came_by_lid_from_last_hop = smp.hop_pointer > smp.hop_count;
        if !came_by_lid_from_last_hop {
            if hop != 0 {
                smp.return_path[hop] = via.number;
            }
            smp.hop_pointer += 1;
            if smp.hop_pointer <= smp.hop_count {
                return self.hop(via, smp.initial_path[hop + 1], smp);
            }
            if smp.directed_dlid != PERMISSIVE_LID {
                return self.continue_by_lid(via, smp.directed_dlid.get(), smp);
            }
        }

        let Some(mut response) = self.switch_response(via, &smp) else {
            return;
        };
        response.status |= RETURNING;
        if came_by_lid_from_last_hop {
            self.continue_by_lid(via, slid, response);
        } else {
            self.direct_homeward(via, response);
        }
    }

    fn direct_homeward(&mut self, via: PortId, mut smp: Mad) {
        // Hop 0 is a subnet manager's, and none runs on our switches.
        let Some(hop) = smp.hop_pointer.checked_sub(1) else {
            return;
        };
        smp.hop_pointer = hop;
        if hop != 0 {
            self.hop(via, smp.return_path[usize::from(hop)], smp);
        } else {
            self.continue_by_lid(via, smp.directed_slid.get(), smp);
        }
    }

    fn hop(&mut self, via: PortId, output: u8, smp: Mad) {
        if (1..=self.nodes[via.node].spec.ports).contains(&output) {
            let packet = MadPacket::smp(PERMISSIVE_LID, PERMISSIVE_LID, smp);
            self.deliver_mad(via.sibling(output), packet);
        } else {
            self.port_mut(via).counters.management_drops += 1;
        }
    }

    fn continue_by_lid(&mut self, via: PortId, dlid: u16, smp: Mad) {
        let from = via.sibling(0);
        self.deliver_mad(from, MadPacket::smp(self.port(from).lid(), dlid, smp));
    }
}
