// SPDX-License-Identifier: GPL-2.0

//! `/sys/module/rthca/cards/`: how each card's profile came about, or why its probe failed.
//!
//! A card that failed has no RDMA device, so its directory here stays until its next probe.

use crate::plan::{Family, Host, Profile, Request, Resources, Setting};
use crate::support::{
    param::Guarded,
    sysfs::{Directory, Group, Groups, OfDirectory, Page},
};
use core::fmt;
use kernel::{
    new_mutex,
    prelude::*,
    str::CString,
    sync::{Arc, Mutex},
};

static CARDS: Guarded<Option<Cards>> = Guarded::new(None);

struct Cards {
    parent: Arc<Directory>,
    entries: KVec<(CString, Directory)>,
}

/// Keeps the `cards` directory. It must outlive the PCI driver's registration.
pub(crate) struct Reports(());

impl Reports {
    pub(crate) fn new() -> Result<Self> {
        let parent = Arc::new(Directory::new(None, "cards", Groups::new([])?)?, GFP_KERNEL)?;
        CARDS.with(|cards| {
            *cards = Some(Cards {
                parent,
                entries: KVec::new(),
            })
        });
        Ok(Self(()))
    }
}

impl Drop for Reports {
    fn drop(&mut self) {
        drop(CARDS.with(Option::take));
    }
}

/// What is known so far of one probe.
pub(super) struct Facts {
    pub(super) request: Request,
    pub(super) resources: Option<Resources>,
    pub(super) profile: Option<Profile>,
    pub(super) failure: Option<CString>,
}

/// One card's directory. It goes with this value, unless it has a failure to tell of.
pub(super) struct Report {
    address: CString,
    pub(super) facts: Arc<Mutex<Facts>>,
}

impl Report {
    /// Starts a card's report afresh. The device lock keeps two probes of one card apart.
    pub(super) fn new(
        address: &CStr,
        family: &'static Family,
        host: Host,
        request: Request,
    ) -> Result<Self> {
        withdraw(address);
        let facts = Facts {
            request,
            resources: None,
            profile: None,
            failure: None,
        };
        let this = Self {
            address: address.try_into()?,
            facts: Arc::pin_init(new_mutex!(facts), GFP_KERNEL)?,
        };
        let parent = CARDS
            .with(|cards| Some(cards.as_ref()?.parent.clone()))
            .ok_or(ENODEV)?;
        let directory =
            Directory::new(Some(parent), address.to_str()?, this.groups(family, host)?)?;
        let entry = (address.try_into()?, directory);
        CARDS.with(|cards| {
            Ok::<_, Error>(
                cards
                    .as_mut()
                    .ok_or(ENODEV)?
                    .entries
                    .push(entry, GFP_KERNEL)?,
            )
        })?;
        Ok(this)
    }

    fn groups(&self, family: &'static Family, host: Host) -> Result<Groups<OfDirectory>> {
        let mut card = Group::new();
        card.constant("family", family.name)?;
        card.constant("ram_bytes", host.ram_bytes)?;
        card.constant("page_bytes", host.page.value())?;
        card.constant("crash_kernel", u8::from(host.crash_kernel))?;
        self.add(&mut card, "failure", |facts, page| {
            line_or_blank(
                page,
                facts.failure.as_ref().and_then(|cause| cause.to_str().ok()),
            )
        })?;

        self.add(&mut card, "layout_bytes", |facts, page| {
            line_or_blank(
                page,
                facts.profile.as_ref().map(|profile| profile.layout.bytes()),
            )
        })?;

        let mut limits = Group::named("limits")?;
        for (index, (name, _)) in Resources::default().fields().into_iter().enumerate() {
            self.add(&mut limits, name, move |facts, page| {
                let field = facts
                    .resources
                    .as_mut()
                    .and_then(|all| all.fields().into_iter().nth(index));
                line_or_blank(page, field.map(|(_, value)| value))
            })?;
        }

        Groups::new([
            card,
            limits,
            self.for_each_setting("asked", |facts, setting| facts.request.asked(setting))?,
            self.for_each_setting("origin", |facts, setting| {
                Some(facts.request.asked(setting)?.origin.name())
            })?,
            self.for_each_setting("granted", |facts, setting| {
                Some(facts.profile.as_ref()?.grant(setting)?.value)
            })?,
            self.for_each_setting("decided_by", |facts, setting| {
                Some(facts.profile.as_ref()?.grant(setting)?.decided_by.name())
            })?,
            self.for_each_setting("usable", |facts, setting| {
                facts.profile.as_ref()?.usable(setting)
            })?,
            self.for_each_setting("table_bytes", |facts, setting| {
                facts.profile.as_ref()?.table_bytes(setting)
            })?,
        ])
    }

    fn for_each_setting<T: fmt::Display + 'static>(
        &self,
        name: &str,
        value: fn(&Facts, Setting) -> Option<T>,
    ) -> Result<Group<OfDirectory>> {
        let mut group = Group::named(name)?;
        for setting in Setting::ALL {
            self.add(&mut group, setting.name(), move |facts, page| {
                line_or_blank(page, value(facts, setting))
            })?;
        }
        Ok(group)
    }

    fn add(
        &self,
        group: &mut Group<OfDirectory>,
        name: &str,
        show: impl Fn(&mut Facts, &mut Page<'_>) -> Result + Send + Sync + 'static,
    ) -> Result {
        let facts = self.facts.clone();
        group.readable(name, move |(), page| show(&mut facts.lock(), page))
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        let failed = self.facts.lock().failure.is_some();
        if !failed {
            withdraw(&self.address);
        }
    }
}

fn withdraw(address: &CStr) {
    // Removal waits for readers, so it happens outside the lock.
    drop(CARDS.with(|cards| {
        let entries = &mut cards.as_mut()?.entries;
        let index = entries.iter().position(|(other, _)| **other == *address)?;
        entries.remove(index).ok()
    }));
}

fn line_or_blank(page: &mut Page<'_>, value: Option<impl fmt::Display>) -> Result {
    match value {
        Some(value) => page.line(value),
        None => page.line(""),
    }
}
