// SPDX-License-Identifier: GPL-2.0

//! The profile: what a card is given, and which numbers are left for the driver to hand out.

use super::capabilities::Resources;
use super::family::Family;
use super::fit::Refusal;
use super::grant::{Adjustment, Grant, Grants, Host, Inputs, Limit};
use super::layout::{Layout, Table, TableKind};
use super::numbers::Span;
use super::request::Request;
use super::setting::{Setting, Value};
use super::units::Log2;

/// Protection domains take no memory on the card.
const PDS: u64 = 1 << 15;
/// Hash buckets stay pinned and overflow entries do not, so few of the entries are buckets.
const GROUPS_PER_BUCKET: Log2 = Log2::saturating(5);

/// The resources of one card.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    grants: Grants,
    page: Log2,
    /// Where the tables lie.
    pub layout: Layout,
    /// The first of the special QPs.
    pub special_qp_base: u32,
    /// Ordinary QP numbers; `qps.usable()` is `max_qp`.
    pub qps: Span,
    /// CQ numbers.
    pub cqs: Span,
    /// SRQ numbers; empty if the firmware has no SRQs.
    pub srqs: Span,
    /// EQ numbers.
    pub eqs: Span,
    /// MPT indices.
    pub mpts: Span,
    /// Translation segments.
    pub mtt_segments: Span,
    /// The translation entries in one segment.
    pub mtts_per_segment: Log2,
    /// PD numbers.
    pub pds: Span,
    /// UAR pages.
    pub uars: Span,
    /// Address vectors in on-card memory; empty but on Tavor.
    pub udavs: Span,
    /// The multicast table's hash buckets, which are its first entries.
    pub multicast_buckets: Log2,
    /// The multicast table's other entries, for groups whose bucket is taken.
    pub multicast_overflow: Span,
    /// The incoming RDMA reads and atomics of one QP.
    pub rdbs_per_qp: Log2,
    /// The bytes of doorbell records of one UAR; 0 but on Arbel.
    pub uarc_bytes: u32,
    /// Where BlueFlame pages would start in BAR 2, if it has one for each UAR.
    pub blueflame_offset: Option<u64>,
    /// The most MSI-X vectors to use: 0 for INTx alone, `u32::MAX` for no limit.
    pub max_msix_vectors: u32,
}

impl Profile {
    /// Gives a card what `request` asks for, as nearly as its `resources` allow.
    pub fn fit(
        family: &'static Family,
        resources: &Resources,
        host: Host,
        request: &Request,
    ) -> Result<Self, Refusal> {
        resources
            .check(family, host.page)
            .map_err(Refusal::Capabilities)?;
        let inputs = Inputs {
            family,
            resources,
            host,
            request,
        };
        let grants = inputs.fit()?;

        let span = |first: u32, setting| Span::new(first, grants.count(setting));
        let mtts_per_segment = grants.log2(Setting::MttsPerSegment);
        let multicast_buckets = grants.log2(Setting::Mcgs).over(GROUPS_PER_BUCKET);
        let blueflame_end = resources
            .uar_bytes
            .saturating_add(grants.log2(Setting::Uars).times(host.page).value());
        Ok(Self {
            grants,
            page: host.page,
            layout: Layout::pack(&inputs, &grants),
            special_qp_base: inputs.special_qp_base(),
            qps: span(inputs.first_ordinary_qp(), Setting::Qps),
            cqs: span(resources.cqs.reserved as u32, Setting::Cqs),
            srqs: span(resources.srqs.reserved as u32, Setting::Srqs),
            eqs: Span::new(resources.eqs.reserved as u32, inputs.event_queues()),
            mpts: span(resources.mpts.reserved as u32, Setting::Mpts),
            mtt_segments: span(
                inputs.reserved_mtt_segments(mtts_per_segment),
                Setting::Mtts,
            ),
            mtts_per_segment,
            pds: Span::new(
                resources.pds.reserved as u32,
                resources.pds.max.min(PDS) as u32,
            ),
            uars: span(inputs.first_uar(), Setting::Uars),
            udavs: span(0, Setting::Udavs),
            multicast_buckets,
            multicast_overflow: span(multicast_buckets.count(), Setting::Mcgs),
            rdbs_per_qp: grants.log2(Setting::RdbsPerQp),
            uarc_bytes: grants.count(Setting::UarcSize),
            blueflame_offset: (blueflame_end <= resources.bar2_bytes)
                .then_some(resources.uar_bytes),
            max_msix_vectors: match grants.get(Setting::MsiX).map(|grant| grant.value) {
                Some(1) | None => u32::MAX,
                Some(vectors) => vectors,
            },
        })
    }

    /// What `setting` got, if the card has it.
    pub fn grant(&self, setting: Setting) -> Option<Grant> {
        self.grants.get(setting)
    }

    /// One table; all zero if the card lacks it.
    pub fn table(&self, kind: TableKind) -> Table {
        self.layout.table(kind)
    }

    /// How many of the objects that `setting` counts can exist at once.
    pub fn usable(&self, setting: Setting) -> Option<u32> {
        self.grant(setting)?;
        Some(match setting {
            Setting::Qps => self.qps.usable(),
            Setting::Cqs => self.cqs.usable(),
            Setting::Srqs => self.srqs.usable(),
            Setting::Mpts => self.mpts.usable(),
            Setting::Mtts => self.mtt_segments.usable(),
            Setting::Mcgs => self.multicast_overflow.end,
            Setting::Udavs => self.udavs.usable(),
            Setting::Uars => self.uars.usable(),
            _ => return None,
        })
    }

    /// The memory of the tables that `setting` is the last to size, so that none counts twice.
    pub fn table_bytes(&self, setting: Setting) -> Option<u64> {
        let tables = self
            .layout
            .iter()
            .filter(|(kind, _)| match kind.sized_by() {
                (Some(Setting::Mtts), _) => setting == Setting::Mtts,
                (count, entry) => entry.or(count) == Some(setting),
            });
        tables
            .map(|(_, table)| table.bytes)
            .reduce(u64::saturating_add)
    }

    /// The memory that the whole translation table maps in ordinary pages.
    pub fn max_registerable_bytes(&self) -> u64 {
        self.grants
            .log2(Setting::Mtts)
            .times(self.mtts_per_segment)
            .times(self.page)
            .value()
    }

    /// The explicit values in `request` that the card was not given.
    pub fn adjustments<'a>(
        &'a self,
        request: &'a Request,
        resources: &'a Resources,
    ) -> impl Iterator<Item = Adjustment> + 'a {
        Setting::ALL.into_iter().filter_map(move |setting| {
            Some(Adjustment {
                asked: request
                    .asked(setting)
                    .filter(|asked| asked.value != Value::Auto)?,
                grant: self
                    .grant(setting)
                    .filter(|grant| grant.decided_by != Limit::Asked)?,
                page: self.page,
                uar_bytes: resources.uar_bytes,
                bar2_bytes: resources.bar2_bytes,
            })
        })
    }
}
