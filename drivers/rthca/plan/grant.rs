// SPDX-License-Identifier: GPL-2.0

//! Each setting on its own: its automatic value, its limits, and which of them decided it.

use super::capabilities::Resources;
use super::family::{Family, SettingRange};
use super::layout::MTT_ENTRY;
use super::request::{Asked, Request};
use super::setting::{PerSetting, Setting, Value};
use super::units::{Bytes, Log2};
use core::fmt;

/// Translation entries are numbered in 32 bits.
const MAX_MTT_ENTRIES: Log2 = Log2::saturating(31);
/// The card writes its reserved MTTs and the CPU the rest, so they must share no cache line.
const CACHE_LINE_BYTES: u64 = 256;

// What the driver and the MAD layer take on a two-port card, with room for one more user.
const OWN_CQS: u64 = 8;
const OWN_MPTS: u64 = 48;
const OWN_MTT_SEGMENTS: u64 = 64;
const OWN_MTT_ENTRIES: u64 = 1024;
const OWN_UARS: u64 = 2;
/// An event queue's ring has two 32-byte entries for each CQ, so a page serves this many CQs.
const CQS_PER_EVENT_PAGE: u64 = 64;

/// What the automatic values need to know of the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host {
    /// The size of RAM.
    pub ram_bytes: u64,
    /// The size of a page.
    pub page: Log2,
    /// Whether this is a crash kernel, which has little memory and little to do.
    pub crash_kernel: bool,
}

/// What decided a setting's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// It is what was asked for.
    Asked,
    /// It is the family's default.
    Default,
    /// It is what registering twice the RAM takes.
    Ram,
    /// It is the default for a crash kernel.
    CrashKernel,
    /// The firmware allows no more.
    Firmware,
    /// BAR 2 has no more pages.
    Bar2,
    /// The card's formats or the user library allow nothing beyond it.
    Format,
    /// Any less would not cover the firmware's reserved entries and the driver's own.
    Reserved,
    /// Any more would not fit beside the other tables.
    Space,
}

impl Limit {
    /// The limit as one word.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Asked => "asked",
            Self::Default => "default",
            Self::Ram => "ram",
            Self::CrashKernel => "crash-kernel",
            Self::Firmware => "firmware",
            Self::Bar2 => "bar2",
            Self::Format => "format",
            Self::Reserved => "reserved",
            Self::Space => "space",
        }
    }
}

/// The value that a setting got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    /// The value, in the notation of the setting's own name.
    pub value: u32,
    /// What decided it.
    pub decided_by: Limit,
}

impl Grant {
    const fn new(value: u32, decided_by: Limit) -> Self {
        Self { value, decided_by }
    }

    /// The value of a setting that is a log2.
    pub const fn log2(self) -> Log2 {
        Log2::saturating(self.value)
    }

    fn at_most(self, other: Self) -> Self {
        if other.value < self.value {
            other
        } else {
            self
        }
    }

    fn at_least(self, other: Self) -> Self {
        if other.value > self.value {
            other
        } else {
            self
        }
    }
}

/// A grant for each setting that the card has.
pub(super) type Grants = PerSetting<Grant>;

impl Grants {
    pub(super) fn log2(&self, setting: Setting) -> Log2 {
        self.get(setting).map(Grant::log2).unwrap_or_default()
    }

    /// The number that `setting` stands for; 0 if the card lacks it.
    pub(super) fn count(&self, setting: Setting) -> u32 {
        self.get(setting).map_or(0, |grant| grant.log2().count())
    }
}

/// A card that cannot hold even the least that a setting needs.
pub(super) struct Unworkable {
    pub(super) setting: Setting,
    pub(super) least: Grant,
    pub(super) most: Grant,
}

/// All that a profile is made from. The resources have been checked.
pub(super) struct Inputs<'a> {
    pub(super) family: &'static Family,
    pub(super) resources: &'a Resources,
    pub(super) host: Host,
    pub(super) request: &'a Request,
}

impl Inputs<'_> {
    /// Brings each setting into its range, after holding it to its entry in `ceilings`.
    pub(super) fn grant(&self, ceilings: &PerSetting<u32>) -> Result<Grants, Unworkable> {
        let mut grants = Grants::EMPTY;
        for setting in Setting::ALL {
            let Some(range) = self.range(setting) else {
                continue;
            };
            let least = Grant::new(range.min, Limit::Format).at_least(Grant::new(
                self.least(setting, &grants).get(),
                Limit::Reserved,
            ));
            let most = self.most(range, &grants);
            if least.value > most.value {
                return Err(Unworkable {
                    setting,
                    least,
                    most,
                });
            }
            let wanted = match self.request.value(setting) {
                Value::Explicit(value) => Grant::new(value, Limit::Asked),
                Value::Auto => self.automatic(range, &grants),
            };
            let ceiling = Grant::new(ceilings.get(setting).unwrap_or(u32::MAX), Limit::Space);
            grants.set(
                setting,
                wanted.at_most(most).at_most(ceiling).at_least(least),
            );
        }
        Ok(grants)
    }

    pub(super) fn range(&self, setting: Setting) -> Option<&'static SettingRange> {
        let absent = setting == Setting::Srqs && self.resources.srqs.max == 0;
        self.family.range(setting).filter(|_| !absent)
    }

    fn automatic(&self, range: &SettingRange, grants: &Grants) -> Grant {
        let usual = match range.setting.in_crash_kernel() {
            Some(value) if self.host.crash_kernel => Grant::new(value, Limit::CrashKernel),
            _ => Grant::new(range.default.unwrap_or(u32::MAX), Limit::Default),
        };
        let pages = Log2::ceil(self.host.ram_bytes.saturating_mul(2)).over(self.host.page);
        let for_ram = match range.setting {
            Setting::Mtts => pages.over(grants.log2(Setting::MttsPerSegment)),
            _ => Log2::default(),
        };
        usual.at_least(Grant::new(for_ram.get(), Limit::Ram))
    }

    fn least(&self, setting: Setting, grants: &Grants) -> Log2 {
        let resources = self.resources;
        let (reserved, own) = match setting {
            Setting::Qps => (self.first_ordinary_qp().into(), 1),
            Setting::Cqs => (resources.cqs.reserved, OWN_CQS),
            Setting::Srqs => (resources.srqs.reserved, 1),
            Setting::Mpts => (resources.mpts.reserved, OWN_MPTS),
            Setting::Mtts => {
                let segment = grants.log2(Setting::MttsPerSegment);
                let event_pages = u64::from(grants.count(Setting::Cqs)) / CQS_PER_EVENT_PAGE;
                let rings = OWN_MTT_ENTRIES
                    .saturating_add(event_pages)
                    .div_ceil(segment.value());
                (
                    self.reserved_mtt_segments(segment).into(),
                    rings.saturating_add(OWN_MTT_SEGMENTS),
                )
            }
            Setting::Uars => (self.first_uar().into(), OWN_UARS),
            _ => (0, 1),
        };
        Log2::ceil(reserved.saturating_add(own))
    }

    fn most(&self, range: &SettingRange, grants: &Grants) -> Grant {
        let resources = self.resources;
        let firmware = |max: u64| Grant::new(Log2::floor(max).get(), Limit::Firmware);
        let format = |max: Log2| Grant::new(max.get(), Limit::Format);
        let own = Grant::new(range.max, Limit::Format);
        let card = match range.setting {
            Setting::Qps => firmware(resources.qps.max),
            Setting::Cqs => firmware(resources.cqs.max),
            Setting::Srqs => firmware(resources.srqs.max),
            Setting::Mpts => firmware(resources.mpts.max),
            Setting::Mcgs => firmware(resources.max_mcgs),
            Setting::Udavs => firmware(resources.max_udavs),
            Setting::Mtts => {
                let segment = grants.log2(Setting::MttsPerSegment);
                let stated = match resources.mtts.max {
                    0 => u64::MAX,
                    max if self.family.counts_mtt_segments => max,
                    max => max >> segment.get(),
                };
                firmware(stated).at_most(format(MAX_MTT_ENTRIES.over(segment)))
            }
            Setting::RdbsPerQp if self.family.short_rdb_address => {
                let per_qp = Log2::saturating(32).over(grants.log2(Setting::Qps));
                firmware(resources.max_rdbs_per_qp)
                    .at_most(format(per_qp.over(Log2::floor(resources.entry_sizes.rdb))))
            }
            Setting::RdbsPerQp => firmware(resources.max_rdbs_per_qp),
            Setting::Uars => Grant::new(
                Log2::floor(resources.uar_bytes).over(self.host.page).get(),
                Limit::Bar2,
            ),
            _ => own,
        };
        card.at_most(own)
    }

    pub(super) fn special_qp_base(&self) -> u32 {
        (self.resources.qps.reserved as u32).next_multiple_of(self.family.special_qp_alignment)
    }

    pub(super) fn first_ordinary_qp(&self) -> u32 {
        self.special_qp_base()
            .saturating_add(self.family.special_qps)
    }

    pub(super) fn first_uar(&self) -> u32 {
        (self.resources.reserved_uars as u32)
            .saturating_add(self.family.skipped_uars)
            .max(self.family.fixed_uars)
    }

    pub(super) fn reserved_mtt_segments(&self, segment: Log2) -> u32 {
        let segment_bytes = segment.times(MTT_ENTRY);
        let unit = if self.family.counts_mtt_segments {
            segment_bytes
        } else {
            MTT_ENTRY
        };
        let bytes = (self.resources.mtts.reserved << unit.get()).next_multiple_of(CACHE_LINE_BYTES);
        bytes.div_ceil(segment_bytes.value()) as u32
    }

    pub(super) fn event_queues(&self) -> u32 {
        let eqs = self.resources.eqs;
        let wanted = u64::from(self.family.event_queues).max(eqs.reserved.saturating_add(3));
        Log2::ceil(wanted).min(Log2::floor(eqs.max)).count()
    }
}

/// An explicit value that the card could not be given. Displays as the line to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Adjustment {
    pub(super) asked: Asked,
    pub(super) grant: Grant,
    pub(super) page: Log2,
    pub(super) uar_bytes: u64,
    pub(super) bar2_bytes: u64,
}

impl fmt::Display for Adjustment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { asked, grant, .. } = self;
        write!(f, "{asked} ")?;
        match (grant.decided_by, asked.value) {
            (Limit::Bar2, Value::Explicit(log)) => {
                let needed = Bytes(Log2::saturating(log).times(self.page).value());
                write!(
                    f,
                    "needs {needed} of BAR 2, which is {}",
                    Bytes(self.bar2_bytes)
                )?;
                if self.uar_bytes != self.bar2_bytes {
                    write!(f, " with {} for UARs", Bytes(self.uar_bytes))?;
                }
            }
            (Limit::Firmware, _) => f.write_str("is above the firmware's limit")?,
            (Limit::Reserved, _) => {
                f.write_str("leaves no room beside the entries reserved for firmware and driver")?;
            }
            (_, Value::Explicit(log)) if log < grant.value => {
                f.write_str("is below the least that the card's formats allow")?;
            }
            _ => f.write_str("is above the most that the card's formats allow")?,
        }
        write!(
            f,
            "; using {}",
            asked.spelling.express(Value::Explicit(grant.value))
        )
    }
}
