// SPDX-License-Identifier: GPL-2.0

//! Management datagrams, and their dispatch to a node's agents.

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::{Fabric, PortId};

pub(super) const SIZE: usize = 256;
pub(super) const PERMISSIVE_LID: u16 = 0xffff;
pub(super) const DEFAULT_PKEY: u16 = 0xffff;

pub(super) mod class {
    pub(in super::super) const LID_ROUTED: u8 = 0x01;
    pub(in super::super) const PERFORMANCE: u8 = 0x04;
    pub(in super::super) const DIRECTED: u8 = 0x81;
}

pub(super) mod method {
    pub(in super::super) const GET: u8 = 0x01;
    pub(in super::super) const SET: u8 = 0x02;
    pub(in super::super) const TRAP: u8 = 0x05;
    pub(in super::super) const TRAP_REPRESS: u8 = 0x07;
    pub(in super::super) const GET_RESPONSE: u8 = 0x81;
}

/// A MAD with the parts of its packet headers that the receiver sees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MadPacket {
    /// The source LID.
    pub slid: u16,
    /// The destination LID.
    pub dlid: u16,
    /// The service level.
    pub sl: u8,
    /// The partition key.
    pub pkey: u16,
    /// The sender's QP number.
    pub source_qp: u32,
    /// 0 or 1.
    pub destination_qp: u32,
    /// The queue key.
    pub qkey: u32,
    /// The global route header, if the packet has one.
    pub grh: Option<[u8; 40]>,
    /// The payload.
    pub mad: [u8; SIZE],
}

impl MadPacket {
    /// A packet from one QP0 to another.
    pub(super) fn smp(slid: u16, dlid: u16, mad: Mad) -> Self {
        Self {
            slid,
            dlid,
            sl: 0,
            pkey: DEFAULT_PKEY,
            source_qp: 0,
            destination_qp: 0,
            qkey: 0,
            grh: None,
            mad: zerocopy::transmute!(mad),
        }
    }

    /// The packet that carries `response` back to the sender of this one.
    pub(super) fn reply(&self, response: Mad) -> Self {
        let grh = self.grh.map(|mut grh| {
            let (source_gid, destination_gid) = grh[8..].split_at_mut(16);
            source_gid.swap_with_slice(destination_gid);
            grh
        });
        Self {
            slid: self.dlid,
            dlid: self.slid,
            source_qp: self.destination_qp,
            destination_qp: self.source_qp,
            grh,
            mad: zerocopy::transmute!(response),
            ..*self
        }
    }
}

/// The attribute in an SMP.
pub(super) type Data = [u8; 64];

/// A MAD, with the fields of a directed-route SMP. Other classes reserve those.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Mad {
    pub base_version: u8,
    pub class: u8,
    pub class_version: u8,
    pub method: u8,
    pub status: U16,
    pub hop_pointer: u8,
    pub hop_count: u8,
    pub transaction: U64,
    pub attribute: U16,
    _reserved: U16,
    pub modifier: U32,
    pub mkey: U64,
    pub directed_slid: U16,
    pub directed_dlid: U16,
    _reserved_too: [u8; 28],
    pub data: Data,
    pub initial_path: [u8; 64],
    pub return_path: [u8; 64],
}

impl Mad {
    pub(super) fn new(class: u8, method: u8, attribute: u16) -> Self {
        Self {
            base_version: 1,
            class,
            class_version: 1,
            method,
            attribute: attribute.into(),
            ..Self::new_zeroed()
        }
    }

    pub(super) fn is_smp(&self) -> bool {
        matches!(self.class, class::LID_ROUTED | class::DIRECTED)
    }

    /// Blanks the attribute of a performance MAD, which runs on over the paths, and returns it.
    pub(super) fn blank_long_data(&mut self) -> &mut [u8] {
        let data = &mut self.as_mut_bytes()[std::mem::offset_of!(Self, data)..];
        data.fill(0);
        data
    }

    /// The new value of the attribute, if this is a Set.
    pub(super) fn new_value(&self) -> Option<&Data> {
        (self.method == method::SET).then_some(&self.data)
    }
}

/// Why an agent turns a request down, as the MAD's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    BadVersion = 0x04,
    UnsupportedAttribute = 0x0c,
    InvalidValue = 0x1c,
}

pub(super) type Answer = Result<Data, Refusal>;

/// Refuses a request whose modifier or attribute is not `valid`.
pub(super) fn require(valid: bool) -> Result<(), Refusal> {
    valid.then_some(()).ok_or(Refusal::InvalidValue)
}

/// Pads an attribute with zeroes.
pub(super) fn padded(attribute: &(impl IntoBytes + Immutable + ?Sized)) -> Data {
    let mut data = Data::new_zeroed();
    let bytes = attribute.as_bytes();
    data[..bytes.len()].copy_from_slice(bytes);
    data
}

/// Gets or sets one attribute-sized block of a table. The last block may be short.
pub(super) fn access_block<T>(table: &mut [T], block: usize, request: &Mad) -> Answer
where
    T: FromBytes + IntoBytes + Immutable,
{
    let mut blocks = table.as_mut_bytes().chunks_mut(size_of::<Data>());
    let block = blocks.nth(block).ok_or(Refusal::InvalidValue)?;
    if let Some(value) = request.new_value() {
        block.copy_from_slice(&value[..block.len()]);
    }
    Ok(padded(block))
}

impl Fabric {
    /// Gives a MAD that came in through `port` to the node's agent for its class.
    ///
    /// A TrapRepress is echoed, since MAD_IFC succeeds for it; the echo is not for sending.
    pub(super) fn answer(&mut self, port: PortId, request: &Mad, check_mkey: bool) -> Option<Mad> {
        let checked = request.is_smp() && check_mkey;
        if checked && !self.admit(port, request) {
            return None;
        }
        let mut response = *request;
        match request.method {
            method::TRAP_REPRESS if request.is_smp() => self.repress_trap(port, request),
            method::GET | method::SET => {
                let refusal = self.serve(port, &mut response, checked).err();
                response.method = method::GET_RESPONSE;
                response.status.set(refusal.map_or(0, |why| why as u16));
            }
            _ => return None,
        }
        Some(response)
    }

    /// Replaces the attribute in a request with the answer.
    fn serve(&mut self, port: PortId, request: &mut Mad, checked: bool) -> Result<(), Refusal> {
        if !request.is_smp() && request.class != class::PERFORMANCE {
            Err(Refusal::UnsupportedAttribute)
        } else if (request.base_version, request.class_version) != (1, 1) {
            Err(Refusal::BadVersion)
        } else if request.is_smp() {
            request.data = self.serve_subnet_management(port, request, checked)?;
            Ok(())
        } else {
            self.serve_performance(port, request)
        }
    }
}
