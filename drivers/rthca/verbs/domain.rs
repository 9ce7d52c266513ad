// SPDX-License-Identifier: GPL-2.0

//! User contexts, protection domains and XRC domains.
//!
//! libmthca names domains and regions by number when it creates a queue. A context therefore knows
//! its domains, and a domain its regions, so that a number from another process is refused.

use super::{queues::RecordPages, Device, Family};
use crate::{
    hw::common::pci::UAR_BAR,
    memory::{Slot, Uar},
    rdma::{
        self,
        context::{DevicePage, PageAccess},
        Udata, User,
    },
};
use core::ops::Deref;
use kernel::{
    new_mutex,
    page::PAGE_SHIFT,
    prelude::*,
    rbtree::RBTree,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};

type Domains = Mutex<RBTree<u32, Arc<Domain>>>;

/// What one open file of a process has of the card.
pub(crate) struct Context {
    uar: Uar,
    domains: Arc<Domains>,
    pub(crate) record_pages: RecordPages,
}

impl Context {
    /// The process's own page of doorbells.
    pub(crate) fn uar(&self) -> &Uar {
        &self.uar
    }

    /// That page, as the process maps it.
    pub(crate) fn doorbell_page(&self) -> DevicePage {
        DevicePage {
            bar: UAR_BAR,
            offset: u64::from(self.uar.index()) << PAGE_SHIFT,
            access: PageAccess::Registers,
        }
    }

    /// Finds one of this context's domains. While the result is kept, its number is not reused.
    pub(crate) fn domain(&self, number: u32) -> Result<Arc<Domain>> {
        self.domains.lock().get(&number).cloned().ok_or(EINVAL)
    }
}

impl<F: Family> rdma::context::Operations for Device<F> {
    fn alloc_context(&self, udata: Udata<'_>) -> impl PinInit<Context, Error> {
        let context = Context {
            uar: self.card.memory.allocate_uar()?,
            domains: Arc::pin_init(new_mutex!(RBTree::new()), GFP_KERNEL)?,
            record_pages: RecordPages::new()?,
        };
        F::describe_card(&self.card, udata)?;
        Ok::<_, Error>(context)
    }

    fn page_to_map(&self, context: &Context, index: usize) -> Result<DevicePage> {
        F::page_to_map(&self.card, context, index)
    }
}

/// A protection domain's number, and the keys of its regions if rings are named by key.
#[pin_data]
pub(crate) struct Domain {
    slot: Slot,
    has_special_qp: Atomic<bool>,
    #[pin]
    keys: Mutex<RBTree<u32, ()>>,
}

impl Domain {
    /// The number that the card knows the domain by.
    pub(crate) fn number(&self) -> u32 {
        self.slot.number()
    }

    /// Checks that a key from a process is that of a region in this domain.
    pub(crate) fn check_key(&self, key: u32) -> Result {
        self.keys.lock().get(&key).copied().ok_or(EINVAL)
    }

    /// Records that the domain serves QP0 or QP1, whose address handles are many and short-lived.
    pub(crate) fn note_special_qp(&self) {
        self.has_special_qp.store(true, Relaxed);
    }

    pub(crate) fn has_special_qp(&self) -> bool {
        self.has_special_qp.load(Relaxed)
    }
}

/// Makes [`Domain::check_key`] accept a key, until it is dropped.
pub(super) struct ListedKey {
    domain: Arc<Domain>,
    key: u32,
}

impl Drop for ListedKey {
    fn drop(&mut self) {
        self.domain.keys.lock().remove(&self.key);
    }
}

/// A protection domain.
pub(crate) struct Pd {
    domain: Arc<Domain>,
    /// The list of its context that it is on.
    listed_in: Option<Arc<Domains>>,
}

impl Pd {
    pub(super) fn list_key(&self, key: u32) -> Result<ListedKey> {
        let domain = self.domain.clone();
        self.keys
            .lock()
            .try_create_and_insert(key, (), GFP_KERNEL)?;
        Ok(ListedKey { domain, key })
    }
}

impl Deref for Pd {
    type Target = Domain;

    fn deref(&self) -> &Domain {
        &self.domain
    }
}

impl Drop for Pd {
    fn drop(&mut self) {
        if let Some(domains) = &self.listed_in {
            domains.lock().remove(&self.number());
        }
    }
}

/// An XRC domain.
pub(crate) struct Xrcd {
    slot: Slot,
    pd: Slot,
}

impl Xrcd {
    /// The number that the card knows the domain by.
    pub(crate) fn number(&self) -> u32 {
        self.slot.number()
    }

    /// A protection domain without regions, for the target QPs: they use that of each SRQ.
    pub(crate) fn pd_number(&self) -> u32 {
        self.pd.number()
    }
}

impl<F: Family> rdma::pd::Operations for Device<F> {
    type Pd = Pd;
    type Xrcd = Xrcd;

    fn alloc_pd(&self, user: Option<User<'_, Self>>) -> impl PinInit<Pd, Error> {
        let domain = try_pin_init!(Domain {
            slot: self.card.memory.pds.allocate()?,
            has_special_qp: Atomic::new(false),
            keys <- new_mutex!(RBTree::new()),
        });
        let mut pd = Pd {
            domain: Arc::pin_init(domain, GFP_KERNEL)?,
            listed_in: None,
        };
        if let Some(user) = user {
            user.respond(&pd.number())?;
            if F::RINGS_ARE_REGIONS {
                let domains = &user.context.domains;
                let (number, domain) = (pd.number(), pd.domain.clone());
                domains
                    .lock()
                    .try_create_and_insert(number, domain, GFP_KERNEL)?;
                pd.listed_in = Some(domains.clone());
            }
        }
        Ok::<_, Error>(pd)
    }

    fn alloc_xrcd(&self) -> impl PinInit<Xrcd, Error> {
        Ok::<_, Error>(Xrcd {
            slot: self.card.memory.xrcds.allocate()?,
            pd: self.card.memory.pds.allocate()?,
        })
    }
}
