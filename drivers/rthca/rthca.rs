// SPDX-License-Identifier: GPL-2.0

//! Driver for Mellanox InfiniHost and ConnectX InfiniBand cards.

// A panic is a kernel BUG, so nothing that can cause one may be written.
#![warn(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::string_slice,
    clippy::todo,
    clippy::unimplemented,
    clippy::unreachable,
    clippy::unwrap_used
)]

#[macro_use]
#[path = "../../include/hw/mod.rs"]
mod hw;
#[allow(dead_code, unreachable_pub)] // Shared with `rthcactl`, which uses the rest.
mod plan;
#[macro_use]
#[path = "../support/mod.rs"]
mod support;
#[macro_use]
#[path = "../rdma/mod.rs"]
mod rdma;

mod bindings;
mod card;
mod events;
mod firmware;
mod hal;
mod memory;
mod settings;
mod supervisor;
mod trace;
mod verbs;

use card::Model;
use hw::common::pci as id;
use kernel::{
    device::Core,
    driver::Registration,
    pci::{self, DeviceId, Vendor},
    prelude::*,
    InPlaceModule,
};
use settings::Reports;
use supervisor::Supervisor;
use support::pci::{for_each_held_by_another, Adapter, Function, Power};

module! {
    type: Rthca,
    name: "rthca",
    description: "Mellanox InfiniHost and ConnectX InfiniBand driver",
    license: "GPL v2",
}

const NAME: &CStr = c"rthca";

const fn mellanox(device: u16) -> DeviceId {
    DeviceId::from_id(Vendor::MELLANOX, device as u32)
}

const fn topspin(device: u16) -> DeviceId {
    DeviceId::from_id(Vendor::TOPSPIN, device as u32)
}

// Virtual functions and the ids of Ethernet-only cards are left to `mlx4`.
kernel::pci_device_table!(
    PCI_TABLE,
    Model,
    [
        (mellanox(id::TAVOR), hal::TAVOR),
        (topspin(id::TAVOR), hal::TAVOR),
        (mellanox(id::ARBEL_IN_TAVOR_MODE), hal::ARBEL_IN_TAVOR_MODE),
        (topspin(id::ARBEL_IN_TAVOR_MODE), hal::ARBEL_IN_TAVOR_MODE),
        (mellanox(id::ARBEL), hal::ARBEL),
        (topspin(id::ARBEL), hal::ARBEL),
        (mellanox(id::SINAI), hal::SINAI),
        (topspin(id::SINAI), hal::SINAI),
        (mellanox(id::SINAI_OLD), hal::SINAI),
        (topspin(id::SINAI_OLD), hal::SINAI),
        (mellanox(id::HERMON_SDR), hal::HERMON),
        (mellanox(id::HERMON_DDR), hal::HERMON),
        (mellanox(id::HERMON_QDR), hal::HERMON),
        (mellanox(id::HERMON_DDR_GEN2), hal::HERMON),
        (mellanox(id::HERMON_QDR_GEN2), hal::HERMON),
        (mellanox(id::CONNECTX3), hal::HERMON),
        (mellanox(id::CONNECTX3_PRO), hal::HERMON),
        (mellanox(id::CONNECTX3_FAMILY[0]), hal::HERMON),
        (mellanox(id::CONNECTX3_FAMILY[1]), hal::HERMON),
        (mellanox(id::CONNECTX3_FAMILY[2]), hal::HERMON),
        (mellanox(id::CONNECTX3_FAMILY[3]), hal::HERMON),
        (mellanox(id::CONNECTX3_FAMILY[4]), hal::HERMON),
        (mellanox(id::CONNECTX3_FAMILY[5]), hal::HERMON),
        (mellanox(id::CONNECTX3_FAMILY[6]), hal::HERMON),
        (mellanox(id::CONNECTX3_FAMILY[7]), hal::HERMON),
        (mellanox(id::CONNECTX3_FAMILY[8]), hal::HERMON),
        (mellanox(id::CONNECTX3_FAMILY[9]), hal::HERMON),
        (mellanox(id::CONNECTX3_FAMILY[10]), hal::HERMON),
    ]
);

#[pin_data]
struct Rthca {
    // Fields drop in this order: the cards go before the folder that reports on them.
    #[pin]
    _driver: Registration<Adapter<Driver>>,
    _reports: Reports,
}

impl InPlaceModule for Rthca {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _reports: Reports::new()?,
            _driver <- Registration::new(NAME, module),
            _: { for_each_held_by_another::<Driver>(NAME, say_how_to_take_over) },
        })
    }
}

fn say_how_to_take_over(card: &pci::Device, holder: &CStr) {
    let address = card.as_ref().name();
    pr_info!(
        "{address} is held by {holder}; to take it over: echo {address} | tee /sys/bus/pci/drivers/{holder}/unbind /sys/bus/pci/drivers/rthca/bind\n"
    );
}

struct Driver;

impl pci::Driver for Driver {
    type IdInfo = Model;
    type Data<'bound> = Supervisor;

    const ID_TABLE: pci::IdTable<Model> = &PCI_TABLE;

    fn probe<'bound>(
        device: &'bound pci::Device<Core<'_>>,
        model: Option<&'bound Model>,
    ) -> impl PinInit<Supervisor, Error> + 'bound {
        let model = *model.ok_or(ENODEV)?;
        hal::supervise(Function::enable(device, NAME)?, model)
    }
}

impl Power for Driver {
    fn abandon(card: Pin<&Supervisor>) {
        card.abandon();
    }

    fn suspend(card: Pin<&Supervisor>) {
        card.stop();
    }

    fn resume(card: Pin<&Supervisor>) -> Result {
        card.start()
    }
}
