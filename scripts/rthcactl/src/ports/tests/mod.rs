// SPDX-License-Identifier: GPL-2.0

//! Sweeps over vhca's subnet, which trains links as hardware does.

mod applying;
mod watching;

use super::{
    driver::Driver,
    fabric::Fabric,
    memory::Memory,
    port::Port,
    report::Report,
    smp::{Client, Transport},
    sweep::Sweep,
};
use hw::common::subnet::{attribute, method, Datagram, PortInfo, PERMISSIVE_LID, POLLING};
use port_policy::Policy;
use std::{fs, io, time::Duration};
use tempfile::TempDir;
use vhca::fabric::{self as subnet, CardSpec, Event, MadPacket, PortId, Speed};
use zerocopy::transmute;

/// The node GUIDs of our card, of one beside it, and of one on the last of three switches.
const CARDS: [u64; 3] = [0x1000, 0x2000, 0x3000];
const OURS: &str = "0x1001";
const NEAR: &str = "0x2001";
const FAR: &str = "0x3001";
const SWITCHES: [&str; 3] = [
    "0x0002c90200400000",
    "0x0002c90200400100",
    "0x0002c90200400200",
];

struct Wire {
    subnet: subnet::Fabric,
    cards: [PortId; 3],
    /// The route of each Set, and the port that it retrained, if any.
    sets: Vec<(Vec<u8>, Option<u8>)>,
    /// A card whose host does not answer.
    silent: Option<PortId>,
}

impl Transport for Wire {
    fn origins(&self) -> Vec<String> {
        vec!["our port".into()]
    }

    fn exchange(&mut self, _origin: usize, request: &Datagram) -> io::Result<Option<Datagram>> {
        let hops = request.initial_path()[1..=request.hop_count().into()].to_vec();
        if request.method() == method::SET {
            let info: PortInfo = transmute!(request.data());
            let retrains =
                request.attribute() == attribute::PORT_INFO && info.physical_state() == POLLING;
            self.sets
                .push((hops.clone(), retrains.then_some(request.modifier() as u8)));
        }
        let answer = match hops.is_empty() {
            true => self
                .subnet
                .mad_ifc(self.cards[0], &transmute!(*request), true),
            false => self.send(request.with_hop_pointer(1)),
        };
        Ok(answer.map(|bytes| transmute!(bytes)))
    }
}

impl Wire {
    /// Plays the hosts' part too, but hands their answers straight back.
    fn send(&mut self, request: Datagram) -> Option<[u8; 256]> {
        let packet = MadPacket {
            slid: PERMISSIVE_LID,
            dlid: PERMISSIVE_LID,
            sl: 0,
            pkey: 0xffff,
            source_qp: 0,
            destination_qp: 0,
            qkey: 0,
            grh: None,
            mad: transmute!(request),
        };
        self.subnet.send_mad(self.cards[0], packet);
        loop {
            let Event::Mad(port, packet) = self.subnet.next_event()? else {
                continue;
            };
            let datagram: Datagram = transmute!(packet.mad);
            match datagram.returning() {
                _ if datagram.method() == method::TRAP || self.silent == Some(port) => {}
                true => return Some(packet.mad),
                false => return self.subnet.mad_ifc(port, &packet.mad, true),
            }
        }
    }
}

struct Rig {
    wire: Wire,
    /// Stands in for `/sys/class/infiniband`.
    devices: TempDir,
    memory: Memory,
    m_key: u64,
}

impl Rig {
    fn new(speed: Speed) -> Self {
        let mut subnet = subnet::Fabric::new(SWITCHES.len());
        let cards = [(CARDS[0], 0), (CARDS[1], 0), (CARDS[2], 2)].map(|(node_guid, switch)| {
            let spec = CardSpec {
                node_guid,
                device_id: 0x1003,
                revision: 1,
                description: "card\n\x1b".into(),
                ports: 1,
                speed,
                mtu_cap: 4,
                gids: 8,
                pkeys: 8,
                extended_counters: false,
            };
            let port = subnet.attach(spec, switch).unwrap()[0];
            subnet.open(port);
            port
        });
        let wire = Wire {
            subnet,
            cards,
            sets: Vec::new(),
            silent: None,
        };
        Self {
            wire,
            devices: TempDir::new().unwrap(),
            memory: Memory::default(),
            m_key: 0,
        }
    }

    /// Gives our port the driver's files, and returns a way to read them.
    fn add_driver(&self) -> impl Fn() -> [String; 2] {
        let folder = self.devices.path().join("card/ports/1/link_policy");
        fs::create_dir_all(&folder).unwrap();
        fs::write(
            self.devices.path().join("card/node_guid"),
            "0000:0000:0000:1000\n",
        )
        .unwrap();
        let files = ["speed", "width"].map(|name| folder.join(name));
        files
            .iter()
            .for_each(|file| fs::write(file, "0\n").unwrap());
        move || {
            files
                .each_ref()
                .map(|file| fs::read_to_string(file).unwrap().trim().to_owned())
        }
    }

    fn sweep(&mut self, sweep: Sweep, policy: &str) -> Report {
        self.wire.sets.clear();
        let mut client = Client::new(&mut self.wire, self.m_key);
        let policy = Policy::parse(policy.as_bytes()).unwrap();
        sweep
            .run(
                &mut client,
                &Driver::find(self.devices.path()),
                &policy,
                &mut self.memory,
            )
            .unwrap()
    }

    fn watch(&mut self, policy: &str) -> Report {
        self.sweep(
            Sweep {
                apply: Some(Duration::ZERO),
                insistent: false,
            },
            policy,
        )
    }

    fn apply(&mut self, policy: &str) -> Report {
        self.memory = Memory::default();
        self.watch(policy)
    }

    fn check(&mut self, policy: &str) -> Report {
        self.memory = Memory::default();
        self.sweep(
            Sweep {
                apply: None,
                insistent: false,
            },
            policy,
        )
    }

    /// Runs `work` on a port, which is named as `GUID` or `GUID/PORT`.
    fn with_port<T>(&mut self, name: &str, work: impl FnOnce(&mut Client, &Port) -> T) -> T {
        let mut client = Client::new(&mut self.wire, self.m_key);
        let fabric = Fabric::discover(&mut client).unwrap();
        let policy = Policy::parse(name.as_bytes()).unwrap();
        let is_named = |port: &&Port| {
            policy
                .verdict(&[port.name.guid], port.name.port)
                .unwrap()
                .listed
        };
        work(&mut client, fabric.ports.iter().find(is_named).unwrap())
    }

    fn active(&mut self, name: &str) -> String {
        self.with_port(name, |_, port| port.status.active.unwrap().to_string())
    }

    /// What opensm does on its defaults.
    fn enable_all(&mut self, name: &str) {
        self.with_port(name, |client, port| {
            port.enable(client, port.status.supported).unwrap()
        });
    }

    fn retrains(&self) -> usize {
        self.wire
            .sets
            .iter()
            .filter(|(_, retrained)| retrained.is_some())
            .count()
    }
}

#[track_caller]
fn assert_says(report: &Report, text: &str) {
    assert!(report.to_string().contains(text), "{report}");
}

#[track_caller]
fn assert_succeeds(report: Report) {
    assert!(!report.has_failures(), "{report}");
}
