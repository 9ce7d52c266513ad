// SPDX-License-Identifier: GPL-2.0

//! The ports of a card: their attributes, their opening and closing, and their events.

mod cache;
mod management;
mod policy;
mod wire;

pub(super) use policy::LinkPolicy;
pub(super) use wire::Agent;

use super::{Device, Family, Retained};
use crate::{
    bindings,
    card::Card,
    events::{CardEvent, CardListener},
    firmware::{Command, Input},
    hw::common::{
        subnet::{attribute, PortInfo},
        Opcode,
    },
    plan,
    rdma::{
        self,
        ah::{Gid, Path},
        event::{DeviceEvents, PortEvent},
        port::{PortAttributes, PortChange},
    },
};
use cache::Cache;
use core::marker::PhantomData;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed, Release},
        Arc, Mutex, MutexGuard,
    },
};
use zerocopy::Immutable;

/// No card has more.
pub(super) const MOST_PORTS: usize = 2;

/// A command that opens, sets or closes a port.
pub(crate) struct PortCommand<'a> {
    opcode: Opcode,
    port: u8,
    mailbox: &'a [u8],
}

impl<'a> PortCommand<'a> {
    /// An `input` of `()` gives the command no mailbox.
    pub(crate) fn new(opcode: Opcode, port: u8, input: &'a (impl IntoBytes + Immutable)) -> Self {
        Self {
            opcode,
            port,
            mailbox: input.as_bytes(),
        }
    }
}

impl Command for PortCommand<'_> {
    type Output = ();

    fn opcode(&self) -> Opcode {
        self.opcode
    }

    fn modifier(&self) -> u32 {
        self.port.into()
    }

    fn input(&self) -> Input<'_> {
        match self.mailbox {
            [] => Input::None,
            mailbox => Input::Mailbox(mailbox),
        }
    }
}

#[pin_data]
struct Port {
    /// Held across every command that reads or changes what is cached.
    #[pin]
    cache: Mutex<Cache>,
    /// Set by the interrupt handler, which cannot take the lock.
    had_event: Atomic<bool>,
    /// The link's signalling rate in units of 2.5 Gb/s, and the SL-to-VL table, for callers that cannot sleep.
    rate: Atomic<u32>,
    lanes: Atomic<u64>,
}

impl Port {
    fn lock(&self) -> MutexGuard<'_, Cache> {
        let mut cache = self.cache.lock();
        if self.had_event.xchg(false, Full) {
            cache.expire();
        }
        cache
    }

    fn note_rate(&self, info: &PortInfo) {
        let lanes: u32 = match info.width_active().into() {
            bindings::IB_WIDTH_12X => 12,
            bindings::IB_WIDTH_8X => 8,
            bindings::IB_WIDTH_4X => 4,
            bindings::IB_WIDTH_2X => 2,
            _ => 1,
        };
        self.rate
            .store(lanes.saturating_mul(info.speed_active().into()), Relaxed);
    }

    /// Locks the cache, with its PortInfo up to date.
    fn current(&self, agent: Agent<'_>) -> Result<MutexGuard<'_, Cache>> {
        let mut cache = self.lock();
        cache.refresh(agent)?;
        self.note_rate(&cache.info);
        Ok(cache)
    }

    fn read_lanes(&self, agent: Agent<'_>) -> Result {
        let [table, ..]: [[u8; 8]; 8] = agent.get(attribute::SL_TO_VL_TABLE, 0)?;
        self.lanes.store(u64::from_be_bytes(table), Relaxed);
        Ok(())
    }
}

/// All the ports of a card.
pub(crate) struct Ports<F> {
    /// What each of them can do.
    pub(crate) limits: plan::Ports,
    ports: KVec<Pin<KBox<Port>>>,
    card: Arc<Card>,
    retained: Arc<Retained>,
    events: DeviceEvents,
    family: PhantomData<F>,
}

impl<F: Family> Ports<F> {
    pub(super) fn new(
        card: Arc<Card>,
        retained: Arc<Retained>,
        events: DeviceEvents,
    ) -> Result<Arc<Self>> {
        let limits = card.capabilities.ports;
        let mut ports = KVec::new();
        for number in 1..=limits.count {
            let agent = Agent {
                card: &card,
                port: number,
            };
            let cache = Cache::new(limits.gids.try_into()?, limits.pkeys.try_into()?)?;
            let port = pin_init!(Port {
                cache <- new_mutex!(cache),
                had_event: Atomic::new(false),
                rate: Atomic::new(0),
                lanes: Atomic::new(0),
            });
            let port = KBox::pin_init(port, GFP_KERNEL)?;
            let mut cache = port.current(agent)?;
            if F::prepare_port(&card, number, cache.info.capabilities())? {
                cache.expire();
            }
            drop(cache);
            if F::DRIVER_PICKS_LANE {
                port.read_lanes(agent)?;
            }
            ports.push(port, GFP_KERNEL)?;
        }
        let ports = Self {
            limits,
            ports,
            card,
            retained,
            events,
            family: PhantomData,
        };
        Ok(Arc::new(ports, GFP_KERNEL)?)
    }

    #[inline]
    fn get(&self, number: u8) -> Result<(&Port, Agent<'_>)> {
        let port = self
            .ports
            .get(usize::from(number).wrapping_sub(1))
            .ok_or(EINVAL)?;
        Ok((
            port,
            Agent {
                card: &self.card,
                port: number,
            },
        ))
    }

    fn link_rate(&self, number: u8) -> u32 {
        self.get(number)
            .map_or(0, |(port, _)| port.rate.load(Relaxed))
    }

    /// The card's code for the rate limit of a path through a port.
    pub(crate) fn encode_rate(&self, port: u8, path: &Path) -> u8 {
        match (path.static_rate, self.limits.static_rates) {
            (0, _) => 0,
            (rate, supported) => F::encode_rate(rate, self.link_rate(port), supported),
        }
    }

    /// The `enum ib_rate` that such a code stands for.
    pub(crate) fn decode_rate(&self, port: u8, code: u8) -> u8 {
        F::decode_rate(code, self.link_rate(port), self.limits.static_rates)
    }

    /// Lets a port train its link, until the result is dropped. Its QP0 must be ready to receive.
    pub(crate) fn open(self: &Arc<Self>, number: u8) -> Result<OpenPort<F>> {
        let (port, agent) = self.get(number)?;
        let mut cache = port.lock();
        F::open_port(&self.card, number)?;
        cache.expire();
        let policy = self.retained.policy(number);
        if policy != LinkPolicy::default() {
            // A failure has been logged, and the next Set of the subnet manager makes up for it.
            let _ = cache
                .refresh(agent)
                .and_then(|()| policy.apply(agent, &cache.info, F::EXTENDED_MANAGEMENT, true));
            cache.expire();
        }
        Ok(OpenPort {
            ports: self.clone(),
            number,
        })
    }

    /// The masks that a port is held to.
    pub(super) fn policy(&self, number: u8) -> LinkPolicy {
        self.retained.policy(number)
    }

    /// Changes them, without retraining the link.
    pub(super) fn hold(&self, number: u8, change: impl FnOnce(&mut LinkPolicy)) -> Result {
        let (port, agent) = self.get(number)?;
        let mut cache = port.lock();
        // The Set writes back the counts of violations, so they must be fresh.
        cache.expire();
        cache.refresh(agent)?;
        cache.expire();
        let mut policy = self.retained.policy(number);
        change(&mut policy);
        policy.check(&cache.info)?;
        if policy != LinkPolicy::default() {
            policy.apply(agent, &cache.info, F::EXTENDED_MANAGEMENT, false)?;
        }
        self.retained.set_policy(number, policy);
        Ok(())
    }
}

/// A port whose link may be up.
pub(crate) struct OpenPort<F: Family> {
    ports: Arc<Ports<F>>,
    number: u8,
}

impl<F: Family> Drop for OpenPort<F> {
    fn drop(&mut self) {
        if let Ok((port, agent)) = self.ports.get(self.number) {
            let mut cache = port.lock();
            agent
                .card
                .commands
                .release(PortCommand::new(Opcode::ClosePort, self.number, &()));
            cache.expire();
        }
    }
}

impl<F: Family> CardListener for Ports<F> {
    fn event(&self, event: CardEvent) {
        match event {
            CardEvent::Port { number, active } => {
                if let Ok((port, _)) = self.get(number) {
                    port.had_event.store(true, Release);
                    let event = if active {
                        PortEvent::Active
                    } else {
                        PortEvent::Down
                    };
                    self.events.port(number, event);
                }
            }
            CardEvent::Failed => {
                for port in &self.ports {
                    port.had_event.store(true, Release);
                }
                self.events.fatal();
            }
        }
    }
}

impl<F: Family> Device<F> {
    /// The virtual lane that the subnet manager gave a service level, where the driver must know.
    #[inline]
    pub(crate) fn virtual_lane(&self, port: u8, service_level: u8) -> u8 {
        let table = self
            .ports
            .get(port)
            .map_or(0, |(port, _)| port.lanes.load(Relaxed));
        let nibbles_up = u32::from(!service_level & 0xf);
        table.wrapping_shr(nibbles_up << 2) as u8 & 0xf
    }
}

/// The `enum ib_port_speed` of a link.
fn active_speed<F: Family>(cache: &mut Cache, agent: Agent<'_>) -> Result<u32> {
    let info = cache.info;
    let speed = info.speed_active().into();
    Ok(match info.extended_speed_active() {
        _ if !F::EXTENDED_MANAGEMENT => speed,
        _ if u32::from(info.state()) == bindings::IB_PORT_DOWN => bindings::IB_SPEED_SDR,
        1 if info.has_extended_speeds() => bindings::IB_SPEED_FDR,
        2 if info.has_extended_speeds() => bindings::IB_SPEED_EDR,
        _ if speed == bindings::IB_SPEED_QDR && cache.runs_fdr10(agent)? => {
            bindings::IB_SPEED_FDR10
        }
        _ => speed,
    })
}

impl<F: Family> rdma::port::Operations for Device<F> {
    fn query_port(&self, number: u8) -> Result<PortAttributes> {
        let (port, agent) = self.ports.get(number)?;
        let mut cache = port.current(agent)?;
        let active_speed = active_speed::<F>(&mut cache, agent)? as u16;
        let (info, limits) = (&cache.info, &self.ports.limits);
        Ok(PortAttributes {
            subnet_prefix: info.gid_prefix(),
            state: info.state().into(),
            phys_state: info.physical_state(),
            max_mtu: info.mtu().into(),
            active_mtu: info.neighbour_mtu().into(),
            gid_tbl_len: limits.gids.try_into()?,
            pkey_tbl_len: limits.pkeys.try_into()?,
            port_cap_flags: info.capabilities(),
            max_msg_sz: self.card.capabilities.message_bytes.count(),
            bad_pkey_cntr: info.pkey_violations().into(),
            qkey_viol_cntr: info.qkey_violations().into(),
            lid: info.lid().into(),
            lmc: info.lmc(),
            sm_lid: info.manager_lid().into(),
            sm_sl: info.manager_service_level(),
            max_vl_num: info.lanes(),
            subnet_timeout: info.subnet_timeout(),
            init_type_reply: info.init_type_reply(),
            active_width: info.width_active() & 0xf,
            active_speed,
            ..Default::default()
        })
    }

    fn query_gid(&self, number: u8, index: u16) -> Result<Gid> {
        let (port, agent) = self.ports.get(number)?;
        port.lock().gid(agent, index)
    }

    fn query_pkey(&self, number: u8, index: u16) -> Result<u16> {
        let (port, agent) = self.ports.get(number)?;
        port.lock().pkey(agent, index)
    }

    fn modify_port(&self, number: u8, change: PortChange) -> Result {
        let (port, agent) = self.ports.get(number)?;
        let mut cache = port.current(agent)?;
        let capabilities =
            (cache.info.capabilities() | change.set_capabilities) & !change.clear_capabilities;
        cache.expire();
        F::set_port(
            &self.card,
            number,
            capabilities,
            change.reset_qkey_violations,
        )
    }
}
