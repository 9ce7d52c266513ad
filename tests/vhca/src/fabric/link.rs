// SPDX-License-Identifier: GPL-2.0

//! Links: training to a speed and width, and the state machine of each end.

use super::{trap, Event, Fabric, PortId};

/// 1X and 4X, as PortInfo's width mask.
const ALL_WIDTHS: u8 = 0b11;

/// A signalling rate, slowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Speed {
    /// 2.5 Gb/s a lane.
    Sdr,
    /// 5 Gb/s a lane.
    Ddr,
    /// 10 Gb/s a lane.
    Qdr,
    /// Mellanox's 10.3125 Gb/s a lane.
    Fdr10,
    /// 14.0625 Gb/s a lane.
    Fdr,
}

impl Speed {
    /// Its bit in [`Modes::speeds`].
    pub(super) const fn bit(self) -> u8 {
        1 << self as u8
    }
}

/// The logical state of a port, as PortInfo encodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PortState {
    /// No link.
    Down = 1,
    /// Carries only subnet management packets.
    Init,
    /// Also receives data.
    Armed,
    /// Also sends data.
    Active,
}

/// A set of speeds and a set of widths. In both masks a higher bit is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Modes {
    /// The three low bits are PortInfo's own speed mask.
    pub speeds: u8,
    pub widths: u8,
}

impl Modes {
    pub(super) fn has(self, speed: Speed) -> bool {
        self.speeds & speed.bit() != 0
    }

    pub(super) fn set(&mut self, speed: Speed, on: bool) {
        self.speeds = (self.speeds & !speed.bit()) | if on { speed.bit() } else { 0 };
    }

    /// The one best speed and width that both sets hold.
    fn best_shared_with(self, other: Self) -> Option<Self> {
        let best = |mask: u8| mask.checked_ilog2().map(|bit| 1 << bit);
        Some(Self {
            speeds: best(self.speeds & other.speeds)?,
            widths: best(self.widths & other.widths)?,
        })
    }
}

/// One end of a link.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub peer: Option<PortId>,
    pub unplugged: bool,
    /// Whether the driver has opened the port.
    pub open: bool,
    /// Whether a manager has set the physical state to Disabled.
    pub disabled: bool,
    pub state: PortState,
    pub supported: Modes,
    /// Takes effect when the link next trains.
    pub enabled: Modes,
    /// What the link trained to, while it is up.
    pub active: Option<Modes>,
}

impl Link {
    pub(super) fn new(fastest: Speed) -> Self {
        let supported = Modes {
            speeds: fastest.bit() | (fastest.bit() - 1),
            widths: ALL_WIDTHS,
        };
        Self {
            peer: None,
            unplugged: false,
            open: false,
            disabled: false,
            state: PortState::Down,
            supported,
            enabled: supported,
            active: None,
        }
    }

    /// Brings up a port that has no cable.
    pub(super) fn wire_internally(&mut self) {
        self.active = self.supported.best_shared_with(self.supported);
        self.state = PortState::Active;
    }

    /// Narrows the supported widths. The same value again keeps what a manager enabled.
    pub(super) fn support_widths(&mut self, widths: u8) {
        let widths = widths & ALL_WIDTHS;
        if widths != self.supported.widths {
            self.supported.widths = widths;
            self.enabled.widths = widths;
        }
    }

    /// Whether this end is trying to bring the link up, or keep it up.
    pub(super) fn is_willing(&self) -> bool {
        self.open && !self.disabled
    }
}

impl Fabric {
    pub(super) fn connect(&mut self, a: PortId, b: PortId) {
        self.port_mut(a).link.peer = Some(b);
        self.port_mut(b).link.peer = Some(a);
        self.train(a);
    }

    /// Brings a link that is down to Init, if its ends are willing and have a mode in common.
    pub(super) fn train(&mut self, port: PortId) {
        let near = self.port(port).link;
        let Some(peer) = near.peer else { return };
        let far = self.port(peer).link;
        let ready = |end: Link| end.is_willing() && !end.unplugged && end.active.is_none();
        if ready(near) && ready(far) {
            if let Some(mode) = near.enabled.best_shared_with(far.enabled) {
                self.change_link([port, peer], Some(mode));
            }
        }
    }

    pub(super) fn drop_link(&mut self, port: PortId) {
        let link = self.port(port).link;
        if let (Some(peer), Some(_)) = (link.peer, link.active) {
            self.change_link([port, peer], None);
        }
    }

    pub(super) fn retrain_links(&mut self) {
        for port in std::mem::take(&mut self.retraining) {
            self.drop_link(port);
            self.train(port);
        }
    }

    fn change_link(&mut self, ends: [PortId; 2], mode: Option<Modes>) {
        for end in ends {
            let port = self.port_mut(end);
            port.link.active = mode;
            port.counters.link_downed += u64::from(mode.is_none());
            self.set_state(end, mode.map_or(PortState::Down, |_| PortState::Init));
        }
        // Only now, so that no trap crosses a link whose ends disagree.
        for end in ends {
            if let Some(switch) = &mut self.nodes[end.node].switch {
                switch.note_port_state_change();
                self.raise_trap(end.sibling(0), trap::Cause::LinkStateChanged);
            }
        }
    }

    pub(super) fn set_state(&mut self, port: PortId, state: PortState) {
        let before = std::mem::replace(&mut self.port_mut(port).link.state, state);
        if self.is_switch(port) || before == state {
            return;
        }
        if state == PortState::Active {
            self.events.push_back(Event::PortActive(port));
        } else if before == PortState::Active {
            self.events.push_back(Event::PortDown(port));
        }
    }
}
