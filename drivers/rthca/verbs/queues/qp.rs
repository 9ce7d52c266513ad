// SPDX-License-Identifier: GPL-2.0

//! The creation of queue pairs. Their states are in [`transition`](super::transition).

use super::{
    qp_events::QpEvents, special_qp, transition::Control, AnyCq, Cq, Family, Lease, QpSetup, Queue,
    Srq,
};
use crate::{
    memory::Slot,
    plan::sizing::{Capacity, PairRequest, Transport},
    rdma::{
        cq,
        describe::Describe,
        event::QpHandle,
        qp::{self, Kind, Modification, Parents, Status},
        restrack::Detail,
        User,
    },
    support::count::Counted,
    verbs::{
        data::{Management, PairRings, PairSetup},
        Device, Xrcd,
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// A queue pair.
#[pin_data]
pub(crate) struct Qp<F: Family> {
    #[pin]
    pub(super) control: Mutex<Control<F>>,
    _events: QpEvents,
    rings: Option<PairRings<F>>,
    _hold: Option<F::Hold>,
    pub(super) setup: QpSetup<F>,
    _unused_cq: Option<Lease<u32, AnyCq>>,
    /// QP0 and QP1 have numbers that are set aside.
    _slot: Option<Slot>,
    _connection: Option<Counted>,
}

/// What a QP's context names, whether the consumer chose it or an XRC domain implies it.
struct Links<'a, F: Family> {
    pd: u32,
    send_cq: &'a Cq<F>,
    receive_cq: &'a Cq<F>,
    srq: Option<&'a Srq<F>>,
    xrc_domain: Option<u32>,
}

impl<'a, F: Family> Links<'a, F> {
    /// `unused_cq` gets the CQ of an XRC target.
    fn new(
        device: &Device<F>,
        parents: &Parents<'a, Device<F>>,
        unused_cq: &'a mut Option<Lease<u32, AnyCq>>,
    ) -> Result<Self> {
        Ok(match *parents {
            Parents::Ordinary {
                pd,
                send_cq,
                receive_cq,
                srq,
            } => Self {
                pd: pd.number(),
                send_cq,
                receive_cq,
                srq,
                xrc_domain: None,
            },
            Parents::XrcTarget(domain) => {
                let cq = unused_cq.insert(device.unused_cq(domain)?);
                let cq = cq.downcast_ref().ok_or(EINVAL)?;
                Self {
                    pd: domain.pd_number(),
                    send_cq: cq,
                    receive_cq: cq,
                    srq: None,
                    xrc_domain: Some(domain.number()),
                }
            }
        })
    }
}

impl<F: Family> Device<F> {
    /// A target's receives complete on the CQ of each SRQ, but its context must name one too.
    fn unused_cq(&self, domain: &Xrcd) -> Result<Lease<u32, AnyCq>> {
        self.queues.unused_cqs.lease(domain.number(), || {
            let smallest = cq::Request {
                entries: 1,
                vector: 0,
                timestamps: false,
            };
            Ok(Arc::pin_init(
                Cq::new(self, smallest, None, None)?,
                GFP_KERNEL,
            )?)
        })
    }

    /// Checks what a request asks for besides its sizes, and restates those for the plan.
    fn admit(&self, request: &qp::Request<'_, Self>, is_user: bool) -> Result<PairRequest> {
        let (features, options) = (&self.attributes.features, request.options);
        let transport = match request.kind {
            Kind::Rc => Transport::Reliable,
            Kind::Uc => Transport::Unreliable,
            Kind::Ud if options.large_send => Transport::LargeSendDatagram,
            Kind::Ud => Transport::Datagram,
            Kind::Smi | Kind::Gsi => Transport::Management,
            Kind::XrcInitiator if features.xrc => Transport::XrcInitiator,
            Kind::XrcTarget if features.xrc => Transport::XrcTarget,
            Kind::XrcInitiator | Kind::XrcTarget => return Err(EOPNOTSUPP),
        };
        if options.large_send && !features.ud_segmentation
            || options.block_loopback && !features.block_multicast_loopback
        {
            return Err(EOPNOTSUPP);
        }
        if options.large_send && (is_user || request.kind != Kind::Ud)
            || request.kind.is_special() && (is_user || !self.has_port(request.port))
        {
            return Err(EINVAL);
        }
        let asked = request.capacity;
        Ok(PairRequest {
            transport,
            capacity: Capacity {
                send_depth: asked.send_depth,
                receive_depth: asked.receive_depth,
                send_entries: asked.send_entries,
                receive_entries: asked.receive_entries,
                inline_bytes: asked.inline_bytes,
            },
            shared_receive: matches!(request.parents, Parents::Ordinary { srq: Some(_), .. }),
        })
    }
}

impl<F: Family> Qp<F> {
    fn new(
        device: &Device<F>,
        request: qp::Request<'_, Device<F>>,
        handle: QpHandle,
        user: Option<User<'_, Device<F>>>,
    ) -> Result<impl PinInit<Self, Error>> {
        let card = &device.card;
        let (kind, port) = (request.kind, request.port);
        let sizes = device.admit(&request, user.is_some())?;
        // Creation sends no command, so nothing else would notice.
        if card.is_dead() {
            return Err(EIO);
        }
        let (geometry, placed) = match (user, &request.parents) {
            (Some(user), Parents::Ordinary { pd, .. }) => {
                let (geometry, placed) = F::place_qp(card, user, pd, sizes)?;
                (geometry, Some(placed))
            }
            _ => match card.capabilities.queues.kernel_pair(sizes) {
                Ok(geometry) => (geometry, None),
                Err(refusal) => return Err(device.refuse("a QP", user, refusal)),
            },
        };
        let mut unused_cq = None;
        let links = Links::new(device, &request.parents, &mut unused_cq)?;

        let slot = (!kind.is_special())
            .then(|| card.memory.qps.allocate())
            .transpose()?;
        let number = match &slot {
            Some(slot) => F::qp_number(kind, slot.number()),
            None => special_qp(card, (kind == Kind::Gsi).into(), port),
        };
        let events = QpEvents::new(card, number, handle.clone(), links.srq.is_some())?;
        if let (true, Parents::Ordinary { pd, .. }) = (kind.is_special(), &request.parents) {
            pd.note_special_qp();
        }

        let (location, hold, rings) = match placed {
            Some(placed) => (placed.location, Some(placed.hold), None),
            None => {
                let receives = geometry.receive.slots != 0;
                let queue = Queue::Pair { receives };
                let memory = device.ring_memory(queue, number, geometry.bytes, links.pd)?;
                let location = F::locate(card, &memory)?;
                let setup = PairSetup {
                    number,
                    handle,
                    geometry: &geometry,
                    memory,
                    signal_all: request.options.signal_all,
                    protection_domain: links.pd,
                    management: kind.is_special().then_some(Management {
                        port,
                        subnet: kind == Kind::Smi,
                    }),
                    send_cq: links.send_cq.ring().queue().ok_or(EINVAL)?,
                    receive_cq: links.receive_cq.ring().queue().ok_or(EINVAL)?,
                    shared: links.srq.map(|srq| srq.ring().ok_or(EINVAL)).transpose()?,
                };
                (location, None, Some(PairRings::new(card, setup)?))
            }
        };
        let setup = QpSetup {
            number,
            kind,
            options: request.options,
            is_kernel: rings.is_some(),
            geometry,
            location,
            uar: device.uar_of(user),
            pd: links.pd,
            send_cq: links.send_cq.number(),
            receive_cq: links.receive_cq.number(),
            srq: links.srq.map(Srq::number),
            xrc_domain: links.xrc_domain,
        };
        let connection = (setup.is_kernel && kind == Kind::Rc).then(|| card.connections.add_one());
        let control = Control::new(card, number, if kind.is_special() { port } else { 0 });
        Ok(try_pin_init!(Self {
            control <- new_mutex!(control),
            _events: events,
            rings,
            _hold: hold,
            setup,
            _unused_cq: unused_cq,
            _slot: slot,
            _connection: connection,
        }))
    }

    /// The number that the card knows the QP by.
    pub(crate) fn number(&self) -> u32 {
        self.setup.number
    }

    /// Whether the QP must not receive its own multicasts.
    pub(crate) fn blocks_multicast_loopback(&self) -> bool {
        self.setup.options.block_loopback
    }

    /// The rings, unless a process has them.
    #[inline(always)]
    pub(crate) fn rings(&self) -> Option<&PairRings<F>> {
        self.rings.as_ref()
    }
}

impl<F: Family> Describe for Qp<F> {
    fn describe(&self, detail: &mut Detail) -> Result {
        let (send, receive) = (self.setup.geometry.send, self.setup.geometry.receive);
        detail.number(c"hw_qpn", self.number())?;
        detail.number(c"uar", self.setup.uar)?;
        detail.number(c"sq_slots", send.slots)?;
        detail.number(c"sq_stride", send.stride())?;
        detail.number(c"rq_slots", receive.slots)?;
        detail.number(c"rq_stride", receive.stride())?;
        if let Some((sends, receives)) = self.rings().map(PairRings::occupancy) {
            detail.number(c"sq_outstanding", sends)?;
            detail.number(c"rq_outstanding", receives)?;
        }
        Ok(())
    }
}

impl<F: Family> qp::Operations for Device<F> {
    type Qp = Qp<F>;

    fn create_qp(
        &self,
        request: qp::Request<'_, Self>,
        handle: QpHandle,
        user: Option<User<'_, Self>>,
    ) -> impl PinInit<Qp<F>, Error> {
        pin_init::pin_init_scope(move || Qp::new(self, request, handle, user))
    }

    fn qp_properties(&self, qp: &Qp<F>) -> qp::Properties {
        let granted = qp.setup.geometry.granted;
        qp::Properties {
            number: qp.number(),
            kind: qp.setup.kind,
            options: qp.setup.options,
            capacity: qp::Capacity {
                send_depth: granted.send_depth,
                receive_depth: granted.receive_depth,
                send_entries: granted.send_entries,
                receive_entries: granted.receive_entries,
                inline_bytes: granted.inline_bytes,
            },
        }
    }

    fn modify_qp(&self, qp: &Qp<F>, modification: &mut Modification) -> Result {
        qp.control.lock().modify(self, qp, modification)
    }

    fn query_qp(&self, qp: &Qp<F>) -> Result<Status> {
        qp.control.lock().query(self, qp.setup.kind)
    }
}
