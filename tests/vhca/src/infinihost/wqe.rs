// SPDX-License-Identifier: GPL-2.0

//! Reading the WQEs of Tavor and Arbel.

use hw::common::cqe::Syndrome;
use hw::common::wqe::{Datagram, Opcode, UNIT};
use hw::common::{AddressVector, Transport};
use hw::infinihost::wqe::{AddressPointer, Control, Link, RawControl};
use hw::{Layout, UnknownCode};
use zerocopy::IntoBytes;

use super::chip::Chip;
use super::rings::Buffer;
use crate::engine::work::{Destination, Failure, Fetched, Scatter, Segments, SendRequest};
use crate::engine::{Access, Accessor, Memory};
use crate::journal::{known_bits_only, Breach};
use crate::{deny_unless, require};

/// The link and the options that start every WQE.
const HEADER_SIZE: usize = Link::SIZE + Control::SIZE;

/// What a doorbell or a link says of a send WQE.
#[derive(Clone, Copy)]
pub(super) struct Announcement {
    pub address: u32,
    pub opcode: Result<Opcode, UnknownCode>,
    pub units: u8,
}

impl From<Link> for Announcement {
    fn from(link: Link) -> Self {
        Self {
            address: link.address(),
            opcode: link.opcode(),
            units: link.units(),
        }
    }
}

/// Reads the WQEs of one QP.
#[derive(Clone, Copy)]
pub(super) struct Decoder {
    pub chip: Chip,
    pub qpn: u32,
    pub transport: Transport,
    pub buffer: Buffer,
}

/// Reads a receive WQE, and returns it with its link.
pub(super) fn fetch_receive(
    memory: &Memory,
    buffer: &Buffer,
    kind: &'static str,
    number: u32,
    address: u32,
    size: usize,
) -> Result<(Fetched<Scatter>, Link), Breach> {
    require!(
        size >= HEADER_SIZE,
        "the receive WQE at {address:#x} has {size} bytes"
    );
    let bytes = buffer.read(memory, address.into(), size)?;
    memory.journal.trace(kind, number, &bytes);
    let request = Ok(Segments(&bytes[HEADER_SIZE..]).scatter());
    Ok((
        Fetched {
            wqe: address,
            silent: false,
            request,
        },
        known_bits_only(Link::from_prefix(&bytes))?,
    ))
}

impl Decoder {
    /// Reads a send WQE, and returns it with its link.
    pub fn fetch_send(
        &self,
        memory: &Memory,
        wqe: Announcement,
    ) -> Result<(Fetched<SendRequest>, Link), Breach> {
        let size = usize::from(wqe.units) * UNIT;
        require!(
            size >= HEADER_SIZE,
            "the send WQE at {:#x} has {size} bytes",
            wqe.address
        );
        let bytes = self.buffer.read(memory, wqe.address.into(), size)?;
        memory.journal.trace("send", self.qpn, &bytes);
        let request = self.decode_send(memory, wqe, &bytes);
        Ok((
            Fetched {
                wqe: wqe.address,
                silent: false,
                request,
            },
            known_bits_only(Link::from_prefix(&bytes))?,
        ))
    }

    fn decode_send(
        &self,
        memory: &Memory,
        wqe: Announcement,
        bytes: &[u8],
    ) -> Result<SendRequest, Failure> {
        let most = usize::from(self.chip.limits.max_send_wqe_size());
        deny_unless!(
            bytes.len() <= most,
            LocalQpOperation,
            "a WQE has {} bytes of at most {most}",
            bytes.len()
        );
        let opcode = wqe.opcode.map_err(Breach::from)?;
        let sends = matches!(opcode, Opcode::Send | Opcode::SendImmediate | Opcode::Nop);
        let writes = matches!(opcode, Opcode::RdmaWrite | Opcode::RdmaWriteImmediate);
        let offered =
            self.transport == Transport::Rc || sends || (writes && self.transport == Transport::Uc);
        deny_unless!(
            offered,
            LocalQpOperation,
            "{} has no {opcode}",
            self.transport
        );

        let mut segments = Segments(&bytes[Link::SIZE..]);
        let (control, mut destination) = if self.transport == Transport::Mlx {
            let raw: RawControl = segments.take()?;
            let destination = Destination::Raw {
                management_lane: raw.management_lane(),
                source_lid_given: raw.source_lid_given(),
                destination_lid: raw.destination_lid(),
            };
            (Control::new().with_signaled(raw.signaled()), destination)
        } else {
            let control: Control = segments.take()?;
            require!(
                control.always_set(),
                "a send's options lack the bit that is always set"
            );
            (control, Destination::Peer)
        };
        if self.transport == Transport::Ud && opcode != Opcode::Nop {
            destination = self.decode_datagram(memory, &mut segments)?;
        }
        let operation = segments.operation(opcode, control.immediate())?;
        Ok(SendRequest {
            opcode,
            operation: operation.ok_or_else(|| {
                Failure::Denied(
                    Syndrome::LocalQpOperation,
                    format!("the card has no {opcode}"),
                )
            })?,
            segments: segments.gather()?,
            signaled: control.signaled(),
            solicited: control.solicited(),
            destination,
        })
    }

    fn decode_datagram(
        &self,
        memory: &Memory,
        segments: &mut Segments<'_>,
    ) -> Result<Destination, Failure> {
        let datagram: Datagram = segments.take()?;
        let mut address = AddressVector::from_prefix(&datagram.address());
        if self.chip.is_mem_free() {
            // Linux and iPXE write that last word in different byte orders.
            require!(
                address.has_grh() || matches!(address.remote_gid(), [.., 2] | [.., 2, 0, 0, 0]),
                "an address with no GRH must end in 2"
            );
        } else {
            let pointer = AddressPointer::from_prefix(&datagram.address());
            let who = Accessor {
                pd: self.buffer.pd,
                ..Accessor::default()
            };
            let pieces = memory.resolve(
                who,
                Access::LocalRead,
                pointer.local_key(),
                pointer.address(),
                AddressVector::SIZE,
            )?;
            pieces.read(memory, address.as_mut_bytes())?;
        }
        require!(
            !known_bits_only(address)?.force_loopback(),
            "InfiniHost cannot force a loopback"
        );
        let address = address.with_gid_index(address.gid_index() % self.chip.gids() as u8);
        Ok(Destination::Datagram {
            address,
            qpn: datagram.destination_qpn(),
            qkey: datagram.qkey(),
            offload: None,
        })
    }
}
