// SPDX-License-Identifier: GPL-2.0

//! The tables that the card is started with, wherever they lie.

use super::icm::Icm;
use crate::{
    firmware::{Area, Claim, Closing, Command, Commands, Order},
    hw::common::{pci::DDR_BAR, Opcode},
    plan::{CmptKind, Layout, Profile, Setting, Span, Table, TableKind},
    support::{log::RateLimit, mmio::Mapping, pci::Function},
};
use core::ops::Range;
use kernel::{prelude::*, sync::Arc};

/// A kind of object that has a number.
#[derive(Clone, Copy)]
pub(super) enum Object {
    Qp,
    Cq,
    Srq,
    Eq,
    Mpt,
    MttSegment,
    MulticastEntry,
    Uar,
    Pd,
    XrcDomain,
}

impl Object {
    const COUNT: usize = Self::XrcDomain as usize + 1;

    pub(super) fn span(self, profile: &Profile) -> Span {
        match self {
            Self::Qp => profile.qps,
            Self::Cq => profile.cqs,
            Self::Srq => profile.srqs,
            Self::Eq => profile.eqs,
            Self::Mpt => profile.mpts,
            Self::MttSegment => profile.mtt_segments,
            Self::MulticastEntry => profile.multicast_overflow,
            Self::Uar => profile.uars,
            Self::Pd => profile.pds,
            Self::XrcDomain => Span::default(),
        }
    }

    /// The tables in which each such object needs its entry mapped.
    pub(super) fn tables(self, layout: &Layout) -> impl Iterator<Item = Table> + '_ {
        use TableKind::*;
        let (kinds, control): (&[_], _) = match self {
            Self::Qp => (&[Qpc, Eqpc, Auxc, Altc, Rdb], Some(CmptKind::Qp)),
            Self::Cq => (&[Cqc], Some(CmptKind::Cq)),
            Self::Srq => (&[Srqc], Some(CmptKind::Srq)),
            Self::Eq => (&[Eqc], Some(CmptKind::Eq)),
            Self::Mpt => (&[Mpt], None),
            Self::MttSegment => (&[Mtt], None),
            Self::MulticastEntry => (&[Mcg], None),
            Self::Uar | Self::Pd | Self::XrcDomain => (&[], None),
        };
        let tables = kinds.iter().map(|&kind| layout.table(kind));
        Iterator::chain(tables, control.map(|kind| layout.cmpt(kind)))
            .filter(|table| table.count != 0)
    }

    /// What the objects are called, and the setting that gives more of them.
    fn description(self) -> (&'static str, Option<Setting>) {
        match self {
            Self::Qp => ("QPs", Some(Setting::Qps)),
            Self::Cq => ("CQs", Some(Setting::Cqs)),
            Self::Srq => ("SRQs", Some(Setting::Srqs)),
            Self::Eq => ("EQs", None),
            Self::Mpt => ("memory keys", Some(Setting::Mpts)),
            Self::MttSegment => ("translation entries", Some(Setting::Mtts)),
            Self::MulticastEntry => ("multicast entries", Some(Setting::Mcgs)),
            Self::Uar => ("UARs", Some(Setting::Uars)),
            Self::Pd => ("protection domains", None),
            Self::XrcDomain => ("XRC domains", None),
        }
    }
}

impl Table {
    /// How many bytes into the table an entry starts.
    pub(super) fn offset_of(&self, entry: u32) -> u64 {
        u64::from(entry).saturating_mul(self.entry_bytes.into())
    }

    /// Where the card has an entry.
    pub(super) fn address_of(&self, entry: u32) -> u64 {
        self.base.saturating_add(self.offset_of(entry))
    }
}

/// A card whose firmware runs, and that has no tables yet.
pub(crate) struct Booted {
    // Fields drop in this order, the reverse of bring-up.
    pub(crate) firmware_area: Option<Area>,
    pub(crate) card_memory: Option<Closing<Order>>,
    pub(crate) commands: Arc<Commands>,
    pub(crate) _claim: Claim,
}

/// A card that has been started. It stops when this is dropped.
pub(crate) struct Tables {
    // Fields drop in this order, the reverse of bring-up.
    running: Option<Closing<Order>>,
    /// Absent if the tables are in memory on the card.
    icm: Option<Pin<KBox<Icm>>>,
    booted: Booted,
    layout: Layout,
}

impl Tables {
    /// Maps what the firmware needs from the start, and sends it `init_hca`.
    pub(crate) fn start(
        booted: Booted,
        profile: &Profile,
        in_host_memory: bool,
        init_hca: impl Command<Output = ()>,
    ) -> Result<Arc<Self>> {
        let icm = in_host_memory.then(|| Icm::new(&booted.commands, profile.layout.bytes()));
        let mut tables = Self {
            running: None,
            icm: icm.transpose()?,
            booted,
            layout: profile.layout.clone(),
        };
        // These stay until the card stops: the firmware's own entries, the special QPs, the hash
        // buckets and the event queues.
        use Object::*;
        for object in [Eq, MttSegment, Mpt, Qp, Cq, Srq, MulticastEntry] {
            let span = object.span(profile);
            let end = if matches!(object, Eq) {
                span.end
            } else {
                span.first
            };
            for table in object.tables(&profile.layout) {
                tables.pin(&[table], 0..end)?;
            }
        }
        tables.commands().run(init_hca)?;
        tables.running = Some(Closing::new(tables.commands(), Order(Opcode::CloseHca)));
        Ok(Arc::new(tables, GFP_KERNEL)?)
    }

    pub(super) fn commands(&self) -> &Arc<Commands> {
        &self.booted.commands
    }

    pub(super) fn function(&self) -> &Function {
        self.commands().function()
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(super) fn icm(&self) -> Option<&Icm> {
        self.icm.as_deref()
    }

    /// Maps a table that is in memory on the card, if a BAR shows that memory.
    pub(super) fn window(&self, table: &Table) -> Result<Option<Arc<Mapping>>> {
        let function = self.function();
        let offset = table.base.checked_rem(function.bar_len(DDR_BAR));
        let offset = offset.filter(|_| table.bytes != 0 && self.icm.is_none());
        let map = |offset| function.map(DDR_BAR, offset, table.bytes as usize);
        offset.map(map).transpose()
    }

    /// Keeps memory behind some entries of each table, until [`Self::unpin`].
    pub(super) fn pin(&self, tables: &[Table], entries: Range<u32>) -> Result {
        self.icm().map_or(Ok(()), |icm| icm.pin(tables, entries))
    }

    pub(super) fn unpin(&self, tables: &[Table], entries: Range<u32>) {
        if let Some(icm) = self.icm() {
            icm.unpin(tables, entries);
        }
    }

    /// Logs that a table is full, and gives the error for it.
    #[cold]
    pub(super) fn exhausted(&self, object: Object) -> Error {
        // One for each table, so that a flood about one does not hide another.
        static LIMITS: [RateLimit; Object::COUNT] = [const { RateLimit::new() }; Object::COUNT];
        let dev = self.function().dev();
        match object.description() {
            _ if !LIMITS.get(object as usize).is_some_and(RateLimit::admits) => {}
            (name, Some(setting)) => dev_warn!(dev, "out of {name}; raise {}\n", setting.name()),
            (name, None) => dev_warn!(dev, "out of {name}\n"),
        }
        ENOMEM
    }
}
