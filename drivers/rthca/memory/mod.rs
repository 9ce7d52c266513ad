// SPDX-License-Identifier: GPL-2.0

//! The card's tables, and the numbers, translations, keys and rings that live in them.
//!
//! Each resource gives itself back when it is dropped, and keeps the card running until then.

mod address_vector;
mod buffer;
mod icm;
mod pool;
mod records;
mod region;
mod tables;
mod translation;
mod uar;

pub(crate) use address_vector::CardVector;
pub(crate) use buffer::Buffer;
pub(crate) use pool::{Pool, Slot};
pub(crate) use records::{Group, Record};
pub(crate) use region::{Access, Keys, Kind, Region, RegionSpec};
pub(crate) use tables::{Booted, Tables};
pub(crate) use translation::Translation;
pub(crate) use uar::Uar;

use crate::{
    firmware::Commands,
    hw::common::pci::UAR_BAR,
    plan::{Profile, Setting, Span},
    support::mmio::Mapping,
};
use address_vector::CardVectors;
use kernel::{
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::Arc,
};
use records::Records;
use tables::Object;
use translation::Translations;

/// What differs between the families' memory keys and tables.
pub(crate) trait Hardware: Send + Sync {
    /// The keys of the MPT entry with this number, whose low bits are its index.
    fn keys(&self, number: u32) -> Keys;

    /// The MPT entry for a region or window.
    fn protection_entry(&self, keys: Keys, spec: &RegionSpec) -> Result<[u32; 16]>;

    /// Whether contexts name their rings by key. If not, they point at the translations.
    fn rings_are_regions(&self) -> bool;

    /// How the card is told of the translation entry `offset` bytes into a table at `base`.
    fn translation_address(&self, base: u64, offset: u64) -> u64;

    /// How many bits of a QP number are the driver's to choose.
    fn qp_number_bits(&self) -> u32;

    /// The XRC domain numbers.
    fn xrc_domains(&self) -> Span {
        Span::default()
    }
}

/// The resources of a running card.
pub(crate) struct Memory {
    pub(crate) qps: Arc<Pool>,
    pub(crate) cqs: Arc<Pool>,
    pub(crate) srqs: Arc<Pool>,
    pub(crate) pds: Arc<Pool>,
    pub(crate) xrcds: Arc<Pool>,
    /// The multicast entries beyond the hash buckets.
    pub(crate) multicast: Arc<Pool>,
    /// The page of [`Self::kernel_uar`].
    pub(crate) doorbells: Arc<Mapping>,
    records: Arc<Records>,
    pub(crate) kernel_uar: Uar,
    address_vectors: Arc<CardVectors>,
    mpts: Arc<Pool>,
    uars: Arc<Pool>,
    translations: Arc<Translations>,
    driver_pd: Slot,
    special_qp_base: u32,
    hardware: Arc<dyn Hardware>,
    tables: Arc<Tables>,
}

impl Memory {
    pub(crate) fn new(
        tables: Arc<Tables>,
        profile: &Profile,
        hardware: Arc<dyn Hardware>,
    ) -> Result<Arc<Self>> {
        let pool = |object: Object, number_bits| {
            Pool::new(&tables, object, object.span(profile), number_bits)
        };
        let (pds, uars) = (pool(Object::Pd, 0)?, pool(Object::Uar, 0)?);
        let kernel_uar = Uar::new(uars.allocate()?)?;
        let doorbell_offset = u64::from(kernel_uar.index()) << PAGE_SHIFT;
        let memory = Self {
            qps: pool(Object::Qp, hardware.qp_number_bits())?,
            cqs: pool(Object::Cq, 0)?,
            srqs: pool(Object::Srq, 0)?,
            xrcds: Pool::new(&tables, Object::XrcDomain, hardware.xrc_domains(), 0)?,
            multicast: pool(Object::MulticastEntry, 0)?,
            address_vectors: CardVectors::new(&tables, profile)?,
            mpts: pool(Object::Mpt, u32::BITS)?,
            doorbells: tables.function().map(UAR_BAR, doorbell_offset, PAGE_SIZE)?,
            records: Records::new(&tables, profile, kernel_uar.index())?,
            translations: Translations::new(&tables, profile)?,
            driver_pd: pds.allocate()?,
            special_qp_base: profile.special_qp_base,
            kernel_uar,
            pds,
            uars,
            hardware,
            tables,
        };
        Ok(Arc::new(memory, GFP_KERNEL)?)
    }

    pub(crate) fn commands(&self) -> &Arc<Commands> {
        self.tables.commands()
    }

    /// The protection domain of the driver's own rings.
    pub(crate) fn driver_pd(&self) -> u32 {
        self.driver_pd.number()
    }

    /// The first of the special QPs, whose contexts are always mapped.
    pub(crate) fn special_qp_base(&self) -> u32 {
        self.special_qp_base
    }

    pub(crate) fn allocate_uar(&self) -> Result<Uar> {
        Uar::new(self.uars.allocate()?)
    }

    pub(crate) fn allocate_record(&self, group: Group) -> Result<Record> {
        self.records.allocate(group)
    }

    /// How many of the objects that `setting` counts are in use.
    pub(crate) fn in_use(&self, setting: Setting) -> Option<u32> {
        Some(match setting {
            Setting::Qps => self.qps.in_use(),
            Setting::Cqs => self.cqs.in_use(),
            Setting::Srqs => self.srqs.in_use(),
            Setting::Mpts => self.mpts.in_use(),
            Setting::Mtts => self.translations.in_use(),
            Setting::Mcgs => self.multicast.in_use(),
            Setting::Udavs => self.address_vectors.in_use(),
            Setting::Uars => self.uars.in_use(),
            _ => return None,
        })
    }
}
