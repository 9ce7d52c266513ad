// SPDX-License-Identifier: GPL-2.0

//! The files in `/sys/class/infiniband/DEV`. `Documentation/ABI` describes them.

use super::{ports::LinkPolicy, Device, Family};
use crate::{
    rdma::sysfs::{Files, OfPort},
    settings,
    support::sysfs::{Group, OfDevice},
};
use kernel::prelude::*;

impl<F: Family> Device<F> {
    pub(super) fn sysfs_files(&self) -> Result<Files> {
        let groups = self.groups.clone();
        let profile = settings::card_groups(&self.card, move || groups.lock().count())?;
        let mut policy = Group::named("link_policy")?;
        self.add_mask(&mut policy, "speed", |policy| &mut policy.speed)?;
        self.add_mask(&mut policy, "width", |policy| &mut policy.width)?;
        Files::new(self.stock_files()?, profile, [policy])
    }

    fn stock_files(&self) -> Result<Group<OfDevice>> {
        let mut group = Group::new();
        let revision = F::revision(&self.card, &self.attributes);
        group.readable("hw_rev", move |(), page| {
            page.line(format_args!("{revision:x}"))
        })?;
        let (model, id) = (self.card.model.name, self.card.function.pci().device_id());
        group.readable("hca_type", move |(), page| match model {
            Some(name) => page.line(name),
            None => page.line(format_args!("MT{id}")),
        })?;
        let card = self.card.clone();
        group.readable("board_id", move |(), page| {
            page.line(fmt!("{}", card.identity.board_id()))
        })?;
        Ok(group)
    }

    fn add_mask(
        &self,
        group: &mut Group<OfPort>,
        name: &str,
        mask: fn(&mut LinkPolicy) -> &mut u8,
    ) -> Result {
        let (reader, writer) = (self.ports.clone(), self.ports.clone());
        group.writable(
            name,
            move |port, page| page.line(mask(&mut reader.policy(port))),
            move |port, text| {
                let value = text.parse().map_err(|_| EINVAL)?;
                writer.hold(port, |policy| *mask(policy) = value)
            },
        )
    }
}
