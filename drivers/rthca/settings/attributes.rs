// SPDX-License-Identifier: GPL-2.0

//! The `profile/` and `usage/` directories of an RDMA device.

use crate::card::Card;
use crate::plan::Setting;
use crate::support::sysfs::{Group, OfDevice};
use kernel::{prelude::*, sync::Arc};

/// The two groups. They hold on to the card.
///
/// The card's pools do not see a multicast group that has a hash bucket to itself, so
/// `multicast_groups` counts them.
pub(crate) fn card_groups(
    card: &Arc<Card>,
    multicast_groups: impl Fn() -> u32 + Send + Sync + 'static,
) -> Result<[Group<OfDevice>; 2]> {
    let (mut profile, mut usage) = (Group::named("profile")?, Group::named("usage")?);
    let mut multicast_groups = Some(multicast_groups);
    for setting in Setting::ALL {
        let Some((name, grant)) = setting.attribute().zip(card.profile.grant(setting)) else {
            continue;
        };
        profile.constant(name, grant.log2().value())?;
        if let Some(count) = multicast_groups.take_if(|_| setting == Setting::Mcgs) {
            usage.readable(name, move |(), page| page.line(count()))?;
        } else if card.memory.in_use(setting).is_some() {
            add(&mut usage, name, card, move |card| {
                card.memory.in_use(setting).unwrap_or(0)
            })?;
        }
    }
    add(&mut usage, "num_pd", card, |card| card.memory.pds.in_use())?;
    profile.constant(
        "max_registerable_bytes",
        card.profile.max_registerable_bytes(),
    )?;
    add(&mut profile, "pinned_bytes", card, |card| {
        card.function.dma_bytes()
    })?;
    Ok([profile, usage])
}

fn add<T: core::fmt::Display>(
    group: &mut Group<OfDevice>,
    name: &str,
    card: &Arc<Card>,
    value: impl Fn(&Card) -> T + Send + Sync + 'static,
) -> Result {
    let card = card.clone();
    group.readable(name, move |(), page| page.line(value(&card)))
}
