// SPDX-License-Identifier: GPL-2.0

//! The RDMA device of a card, and its registration.

use super::{
    multicast::{self, Groups},
    ports::Agent,
    queues, Context, Family, Placement, Ports, Retained,
};
use crate::{
    card::Card,
    events::CardSubscription,
    hw::common::subnet::{attribute, NodeInfo},
    rdma::{
        self,
        attributes::{Attributes, Features},
        counters::CounterName,
        event::DeviceEvents,
        sysfs::Files,
        Abi, NodeDescription, Registration, Udata,
    },
};
use kernel::{
    device::Bound,
    new_mutex, pci,
    prelude::*,
    sync::{Arc, Mutex},
};

/// A running card, as the verbs see it.
#[pin_data]
pub(crate) struct Device<F: Family> {
    _events: CardSubscription,
    pub(crate) card: Arc<Card>,
    pub(crate) ports: Arc<Ports<F>>,
    pub(crate) attributes: Attributes,
    pub(super) queues: queues::Shared,
    pub(super) placement: F::Placement,
    pub(super) groups: Arc<Mutex<Groups>>,
    #[pin]
    description: Mutex<NodeDescription>,
}

/// Shows a card to the RDMA core, until the result is dropped.
pub(crate) fn register<F: queues::Family>(
    card: Arc<Card>,
    retained: Arc<Retained>,
) -> Result<impl Send + Sync + 'static> {
    let module = kernel::module::this_module::<crate::LocalModule>();
    let device = |events| Device::<F>::new(card.clone(), retained.clone(), events);
    let registration =
        Registration::new(module, F::NAME, retained.number(), device).inspect_err(|error| {
            dev_err!(card.dev(), "cannot register the RDMA device: {error:?}\n")
        })?;
    retained.set_number(registration.number());
    Ok(registration)
}

impl<F: queues::Family> Device<F> {
    fn new(
        card: Arc<Card>,
        retained: Arc<Retained>,
        events: DeviceEvents,
    ) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(move || {
            let agent = Agent {
                card: &card,
                port: 1,
            };
            let description: NodeDescription = agent.get(attribute::NODE_DESCRIPTION, 0)?;
            let mut attributes = attributes(&card, agent.get(attribute::NODE_INFO, 0)?);
            F::complete_attributes(&card, &mut attributes)?;
            let ports = Ports::new(card.clone(), retained, events)?;
            let groups = Groups::new(&card, F::COUNTS_MEMBERS)?;
            Ok(try_pin_init!(Self {
                _events: card.events.listen_to_card(ports.clone())?,
                queues: queues::Shared::new::<F>(&card)?,
                placement: F::Placement::new(&card)?,
                groups: Arc::pin_init(new_mutex!(groups), GFP_KERNEL)?,
                description <- new_mutex!(description),
                attributes,
                ports,
                card,
            }))
        })
    }
}

/// The attributes that every family has alike.
fn attributes(card: &Card, node: NodeInfo) -> Attributes {
    let (capabilities, profile) = (&card.capabilities, &card.profile);
    let (offered, queues) = (&capabilities.features, capabilities.queues.maxima());
    let version = card.identity.firmware;
    let has_srqs = profile.srqs.usable() > 0;
    let smallest_page = capabilities.resources.min_page_bytes as u32;
    Attributes {
        firmware: [version.major, version.minor, version.subminor],
        node_guid: node.node_guid(),
        sys_image_guid: node.system_image_guid(),
        vendor_id: node.vendor_id(),
        vendor_part_id: node.device_id().into(),
        hw_ver: node.revision(),
        ports: capabilities.ports.count,
        completion_vectors: card.events.vectors(),
        features: Features {
            bad_pkey_counter: offered.bad_pkey_counter,
            bad_qkey_counter: offered.bad_qkey_counter,
            path_migration: offered.path_migration,
            change_port: true,
            ud_port_check: offered.ud_port_check,
            atomics: offered.atomics,
            ud_checksum: offered.ipoib_checksum,
            ..Features::default()
        },
        page_size_cap: smallest_page.wrapping_neg().into(),
        max_qp: profile.qps.usable(),
        max_qp_wr: queues.queue_depth,
        max_send_sge: queues.send_entries,
        max_recv_sge: queues.receive_entries,
        max_sge_rd: queues.read_entries,
        max_qp_rd_atom: profile.rdbs_per_qp.count(),
        max_qp_init_rd_atom: capabilities.reads_per_qp.count(),
        max_cq: profile.cqs.usable(),
        max_cqe: queues.completions,
        max_srq: profile.srqs.usable(),
        max_srq_wr: if has_srqs { queues.shared_depth } else { 0 },
        max_srq_sge: if has_srqs { queues.shared_entries } else { 0 },
        max_pd: profile.pds.usable(),
        max_ah: i32::MAX.unsigned_abs(),
        max_mr: profile.mpts.usable(),
        max_mcast_grp: profile.multicast_overflow.end,
        max_mcast_qp_attach: multicast::members_per_group(card) as u32,
        max_pkeys: capabilities.ports.pkeys as u16,
        local_ca_ack_delay: capabilities.ports.ack_delay,
        ..Attributes::default()
    }
}

impl<F: Family> rdma::Driver for Device<F> {
    type Context = Context;

    const ABI: Abi = F::ABI;

    fn parent(&self) -> &pci::Device<Bound> {
        self.card.function.bound_pci()
    }

    #[inline]
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn query_device(&self, udata: Udata<'_>) -> Result {
        // Neither library's request has anything in it yet.
        udata.read::<()>()?;
        F::query_device(&self.card, udata)
    }

    fn files(&self) -> Result<Files> {
        self.sysfs_files()
    }

    fn description(&self) -> NodeDescription {
        *self.description.lock()
    }

    fn set_description(&self, description: &NodeDescription) -> Result {
        let mut current = self.description.lock();
        *current = *description;
        F::announce_description(&self.card, description);
        Ok(())
    }
}

impl<F: Family> rdma::counters::Operations for Device<F> {
    fn device_counters(&self) -> &'static [CounterName] {
        F::counters(&self.card, false)
    }

    fn port_counters(&self) -> &'static [CounterName] {
        F::counters(&self.card, true)
    }

    fn read_counters(&self, port: u8, values: &mut [u64]) -> Result {
        F::read_counters(&self.card, port, values)
    }
}
