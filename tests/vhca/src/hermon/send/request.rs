// SPDX-License-Identifier: GPL-2.0

//! What a send WQE asks for.

use hw::common::wqe::{self, Data, Datagram, Inline, Opcode, UNIT};
use hw::common::{AddressVector, Transport};
use hw::hermon::wqe::{AtomicMasks, Control, LargeSend, LocalInvalidate, RawControl, LINE};
use hw::Layout;

use crate::engine::work::{
    Atomic, Destination, Extra, Failure, Offload, Operation, RemoteOperation, Segment, Segments,
    SendRequest,
};
use crate::hermon::offload::{self, Checksums};
use crate::hermon::regions;
use crate::journal::{known_bits_only, Breach};
use crate::{breach, deny_unless, require};

/// The card keeps no more of a read's WQE while it waits for the answer.
const LARGEST_READ: usize = 512;

/// What a QP's WQEs may do.
pub struct Abilities {
    pub transport: Transport,
    pub fast_registration: bool,
    pub checksums: bool,
    pub silent_nops: bool,
}

impl Abilities {
    pub fn decode(&self, wqe: &[u8]) -> Result<SendRequest, Failure> {
        let control = Control::from_prefix(wqe);
        let opcode = control.opcode().map_err(Breach::from)?;
        require!(
            matches!(control.completion(), 0 | Control::SIGNALED),
            "the WQE asks for half a completion"
        );
        let is_send = matches!(opcode, Opcode::Nop | Opcode::Send | Opcode::SendImmediate);
        let suits = match self.transport {
            Transport::Ud => is_send || opcode == Opcode::LargeSend,
            Transport::Mlx => is_send,
            _ => opcode != Opcode::LargeSend,
        };
        deny_unless!(
            suits,
            LocalQpOperation,
            "{} has no {opcode}",
            self.transport
        );
        deny_unless!(
            opcode != Opcode::RdmaRead || wqe.len() <= LARGEST_READ,
            LocalQpOperation,
            "the read has too many entries"
        );

        let mut rest = Segments(wqe);
        let destination = self.destination(opcode, &mut rest)?;
        let operation = match rest.operation(opcode, control.immediate())? {
            Some(operation) => operation,
            None => self.own_operation(opcode, control.immediate(), &mut rest)?,
        };
        let segments = match operation {
            Operation::Local(_) => Vec::new(),
            Operation::Remote(_) => gather(wqe.len() - rest.0.len(), rest)?,
        };
        let signaled = control.completion() == Control::SIGNALED;
        Ok(SendRequest {
            opcode,
            operation,
            segments,
            signaled,
            solicited: control.solicited(),
            destination,
        })
    }

    /// Reads the control segment, and those that a datagram has next.
    fn destination(&self, opcode: Opcode, rest: &mut Segments<'_>) -> Result<Destination, Breach> {
        if self.transport == Transport::Mlx {
            let control: RawControl = rest.take()?;
            require!(
                !control.icrc_given(),
                "no known driver computes the invariant CRC"
            );
            return Ok(Destination::Raw {
                management_lane: control.management_lane(),
                source_lid_given: control.source_lid_given(),
                destination_lid: control.destination_lid(),
            });
        }
        let control: Control = rest.take()?;
        if self.transport == Transport::Xrc {
            return Ok(Destination::SharedQueue(control.remote_srqn()));
        }
        require!(control.remote_srqn() == 0, "only XRC names an SRQ");
        if self.transport != Transport::Ud || opcode == Opcode::Nop {
            return Ok(Destination::Peer);
        }
        let datagram: Datagram = rest.take()?;
        let address = known_bits_only(AddressVector::from_prefix(&datagram.address()))?;
        Ok(Destination::Datagram {
            address: address
                .with_force_loopback(address.force_loopback() || control.force_loopback()),
            qpn: datagram.destination_qpn(),
            qkey: datagram.qkey(),
            offload: self.offload(control, opcode == Opcode::LargeSend, rest)?,
        })
    }

    fn offload(
        &self,
        control: Control,
        large: bool,
        rest: &mut Segments<'_>,
    ) -> Result<Option<Offload>, Breach> {
        let checksums = Checksums {
            ip: control.ip_checksum(),
            transport: control.transport_checksum(),
        };
        if !large && !checksums.ip && !checksums.transport {
            return Ok(None);
        }
        require!(
            self.checksums,
            "INIT_HCA did not turn the IPoIB offloads on"
        );
        let template = large
            .then(|| large_send_headers(control, rest))
            .transpose()?;
        Ok(Some(Box::new(move |message| {
            let mut datagrams = match template {
                None => vec![message],
                Some((headers, size)) => {
                    offload::segment(&headers, &message, size).ok_or_else(|| {
                        breach!("a large send does not start with IPoIB, IP and TCP headers")
                    })?
                }
            };
            // Each packet of a large send needs checksums of its own.
            let checksums = if large { Checksums::BOTH } else { checksums };
            datagrams
                .iter_mut()
                .for_each(|datagram| checksums.insert(datagram));
            Ok(datagrams)
        })))
    }

    /// Reads the segments of an opcode that InfiniHost lacks.
    fn own_operation(
        &self,
        opcode: Opcode,
        immediate: u32,
        rest: &mut Segments<'_>,
    ) -> Result<Operation, Failure> {
        Ok(match opcode {
            Opcode::LargeSend => Operation::Remote(RemoteOperation::Send(Extra::None)),
            Opcode::SendInvalidate => {
                Operation::Remote(RemoteOperation::Send(Extra::Invalidate(immediate)))
            }
            Opcode::MaskedCompareSwap | Opcode::MaskedFetchAdd => {
                let (target, operands) = (rest.take()?, rest.take::<wqe::Atomic>()?);
                let (swap, compare) = (operands.swap_or_add(), operands.compare());
                let atomic = if opcode == Opcode::MaskedFetchAdd {
                    Atomic::FetchAdd {
                        add: swap,
                        boundaries: compare,
                    }
                } else {
                    let masks: AtomicMasks = rest.take()?;
                    Atomic::CompareSwap {
                        compare,
                        compare_mask: masks.compare(),
                        swap,
                        swap_mask: masks.swap(),
                    }
                };
                Operation::Remote(RemoteOperation::Atomic(target, atomic))
            }
            Opcode::FastRegister => {
                deny_unless!(
                    self.fast_registration,
                    LocalQpOperation,
                    "the QP may not register memory"
                );
                let segment = rest.take()?;
                Operation::Local(Box::new(move |memory, who| {
                    regions::fast_register(memory, who, segment)
                }))
            }
            Opcode::LocalInvalidate => {
                let key = rest.take::<LocalInvalidate>()?.key();
                Operation::Local(Box::new(move |memory, who| {
                    regions::invalidate(memory, who, key)
                }))
            }
            Opcode::BindWindow => {
                let segment = rest.take()?;
                Operation::Local(Box::new(move |memory, who| {
                    regions::bind(memory, who, segment)
                }))
            }
            _ => return Err(breach!("the card has no {opcode}").into()),
        })
    }
}

/// The headers that start each packet, and the most payload that follows them.
fn large_send_headers(
    control: Control,
    rest: &mut Segments<'_>,
) -> Result<(Vec<u8>, usize), Breach> {
    let segment: LargeSend = rest.take()?;
    let header_size = usize::from(segment.header_size());
    let padded = (LargeSend::SIZE + header_size).next_multiple_of(UNIT);
    require!(
        control.big_large_send() == (padded > LINE),
        "headers of {header_size} bytes have the wrong size flag"
    );
    let (headers, after) = (rest.0.split_at_checked(padded - LargeSend::SIZE))
        .ok_or_else(|| breach!("the headers of a large send run past the end of the WQE"))?;
    rest.0 = after;
    Ok((
        headers[..header_size].to_vec(),
        segment.segment_size().into(),
    ))
}

/// Reads the data that starts at `offset` in the WQE. No inline segment may hide a line's stamp.
fn gather(mut offset: usize, rest: Segments<'_>) -> Result<Vec<Segment>, Breach> {
    let segments = rest.gather()?;
    for segment in &segments {
        let size = match segment {
            Segment::Memory(_) => Data::SIZE,
            Segment::Inline(data) => Inline::SIZE + data.len(),
        };
        require!(
            offset % LINE + size <= LINE,
            "inline data at byte {offset} crosses into the next line"
        );
        offset += size.next_multiple_of(UNIT);
    }
    Ok(segments)
}
