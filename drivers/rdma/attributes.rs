// SPDX-License-Identifier: GPL-2.0

//! What a device is and what it can do.

use crate::bindings;

/// The optional features of a device.
#[derive(Clone, Copy, Default)]
pub(crate) struct Features {
    /// Ports count P_Key violations.
    pub(crate) bad_pkey_counter: bool,
    /// Ports count Q_Key violations.
    pub(crate) bad_qkey_counter: bool,
    /// Automatic path migration.
    pub(crate) path_migration: bool,
    /// A QP's port can be changed in SQD.
    pub(crate) change_port: bool,
    /// The port of an address handle is checked against the QP's.
    pub(crate) ud_port_check: bool,
    /// Compare-and-swap and fetch-and-add, atomic within the device.
    pub(crate) atomics: bool,
    /// Their masked forms.
    pub(crate) masked_atomics: bool,
    /// IP checksums on UD QPs.
    pub(crate) ud_checksum: bool,
    /// Large sends on UD QPs.
    pub(crate) ud_segmentation: bool,
    /// A QP can be kept from receiving its own multicast packets.
    pub(crate) block_multicast_loopback: bool,
    /// Extended reliable connections.
    pub(crate) xrc: bool,
    /// Fast registration, local invalidation and send with invalidate.
    pub(crate) memory_extensions: bool,
    /// A process can change a region in place.
    pub(crate) reregistration: bool,
    /// Memory windows of type 1.
    pub(crate) windows: bool,
    /// Memory windows of type 2A.
    pub(crate) windows_2a: bool,
    /// Memory windows of type 2B.
    pub(crate) windows_2b: bool,
}

/// The attributes of a device. Those named as in `struct ib_device_attr` mean the same.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attributes {
    /// Major, minor and subminor.
    pub(crate) firmware: [u16; 3],
    pub(crate) node_guid: u64,
    pub(crate) sys_image_guid: u64,
    pub(crate) vendor_id: u32,
    pub(crate) vendor_part_id: u32,
    pub(crate) hw_ver: u32,
    /// How many ports there are, numbered from 1.
    pub(crate) ports: u8,
    /// How many completion vectors there are.
    pub(crate) completion_vectors: u32,
    pub(crate) features: Features,
    /// A key under which kernel QPs reach all DMA addresses, in any protection domain.
    pub(crate) local_dma_lkey: Option<u32>,
    pub(crate) page_size_cap: u64,
    pub(crate) max_qp: u32,
    pub(crate) max_qp_wr: u32,
    pub(crate) max_send_sge: u32,
    pub(crate) max_recv_sge: u32,
    pub(crate) max_sge_rd: u32,
    pub(crate) max_qp_rd_atom: u32,
    pub(crate) max_qp_init_rd_atom: u32,
    pub(crate) max_cq: u32,
    pub(crate) max_cqe: u32,
    pub(crate) max_cq_moderation_count: u16,
    pub(crate) max_cq_moderation_period: u16,
    pub(crate) max_srq: u32,
    pub(crate) max_srq_wr: u32,
    pub(crate) max_srq_sge: u32,
    pub(crate) max_pd: u32,
    pub(crate) max_ah: u32,
    pub(crate) max_mr: u32,
    pub(crate) max_mw: u32,
    pub(crate) max_fast_reg_page_list_len: u32,
    pub(crate) max_mcast_grp: u32,
    pub(crate) max_mcast_qp_attach: u32,
    pub(crate) max_pkeys: u16,
    pub(crate) local_ca_ack_delay: u8,
    pub(crate) timestamp_mask: u64,
    /// In kHz.
    pub(crate) hca_core_clock: u64,
}

/// Joins the flags whose condition holds.
fn flags<const N: usize>(table: [(bool, usize); N]) -> u64 {
    let chosen = table.into_iter().filter(|&(wanted, _)| wanted);
    chosen.fold(0, |all, (_, flag)| all | flag as u64)
}

impl Attributes {
    pub(super) fn to_raw(self) -> bindings::ib_device_attr {
        use bindings::*;

        let has = self.features;
        let atomic_cap = |offered| match offered {
            true => IB_ATOMIC_HCA,
            false => IB_ATOMIC_NONE,
        };
        let [major, minor, subminor] = self.firmware.map(u64::from);
        // Programs read the counts as `int`.
        let product = |a: u32, b| a.saturating_mul(b).min(i32::MAX.unsigned_abs());
        ib_device_attr {
            fw_ver: (major << 32) | (minor << 16) | subminor,
            sys_image_guid: self.sys_image_guid.to_be(),
            vendor_id: self.vendor_id,
            vendor_part_id: self.vendor_part_id,
            hw_ver: self.hw_ver,
            device_cap_flags: flags([
                (true, IB_DEVICE_PORT_ACTIVE_EVENT),
                (true, IB_DEVICE_SYS_IMAGE_GUID),
                (true, IB_DEVICE_RC_RNR_NAK_GEN),
                (has.bad_pkey_counter, IB_DEVICE_BAD_PKEY_CNTR),
                (has.bad_qkey_counter, IB_DEVICE_BAD_QKEY_CNTR),
                (has.path_migration, IB_DEVICE_AUTO_PATH_MIG),
                (has.change_port, IB_DEVICE_CHANGE_PHY_PORT),
                (has.ud_port_check, IB_DEVICE_UD_AV_PORT_ENFORCE),
                (has.ud_checksum, IB_DEVICE_UD_IP_CSUM),
                (has.xrc, IB_DEVICE_XRC),
                (has.memory_extensions, IB_DEVICE_MEM_MGT_EXTENSIONS),
                (has.windows, IB_DEVICE_MEM_WINDOW),
                (has.windows_2a, IB_DEVICE_MEM_WINDOW_TYPE_2A),
                (has.windows_2b, IB_DEVICE_MEM_WINDOW_TYPE_2B),
            ]),
            kernel_cap_flags: flags([
                (self.local_dma_lkey.is_some(), IBK_LOCAL_DMA_LKEY as usize),
                (has.ud_segmentation, IBK_UD_TSO as usize),
                (
                    has.block_multicast_loopback,
                    IBK_BLOCK_MULTICAST_LOOPBACK as usize,
                ),
            ]),
            atomic_cap: atomic_cap(has.atomics),
            masked_atomic_cap: atomic_cap(has.masked_atomics),
            max_mr_size: u64::MAX,
            page_size_cap: self.page_size_cap,
            max_qp: self.max_qp,
            max_qp_wr: self.max_qp_wr,
            max_send_sge: self.max_send_sge,
            max_recv_sge: self.max_recv_sge,
            max_sge_rd: self.max_sge_rd,
            max_qp_rd_atom: self.max_qp_rd_atom,
            max_qp_init_rd_atom: self.max_qp_init_rd_atom,
            max_res_rd_atom: product(self.max_qp_rd_atom, self.max_qp),
            max_cq: self.max_cq,
            max_cqe: self.max_cqe,
            cq_caps: ib_cq_caps {
                max_cq_moderation_count: self.max_cq_moderation_count,
                max_cq_moderation_period: self.max_cq_moderation_period,
            },
            max_srq: self.max_srq,
            max_srq_wr: self.max_srq_wr,
            max_srq_sge: self.max_srq_sge,
            max_pd: self.max_pd,
            max_ah: self.max_ah,
            max_mr: self.max_mr,
            max_mw: self.max_mw,
            max_fast_reg_page_list_len: self.max_fast_reg_page_list_len,
            max_mcast_grp: self.max_mcast_grp,
            max_mcast_qp_attach: self.max_mcast_qp_attach,
            max_total_mcast_qp_attach: product(self.max_mcast_qp_attach, self.max_mcast_grp),
            max_pkeys: self.max_pkeys,
            local_ca_ack_delay: self.local_ca_ack_delay,
            timestamp_mask: self.timestamp_mask,
            hca_core_clock: self.hca_core_clock,
            ..Default::default()
        }
    }
}
