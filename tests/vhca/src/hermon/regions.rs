// SPDX-License-Identifier: GPL-2.0

//! The MPT: regions and windows, and the WQEs that register, bind and invalidate them.

use std::collections::BTreeSet;

use hw::common::cqe::Syndrome;
use hw::common::wqe::Bind;
use hw::common::{rotate_key, MttEntry, Status, ICM_PAGE_SHIFT, ICM_PAGE_SIZE, MPT_SOFTWARE_OWNS};
use hw::hermon::wqe::{FastRegister, LINE};
use hw::hermon::{Mpt, MAX_FAST_REGISTRATION_PAGES, MPT_FREE};
use hw::Layout;
use zerocopy::IntoBytes;

use crate::engine::work::Failure;
use crate::engine::{Accessor, Command, Memory, Outcome, Pages, Refusal, Region, Rights, Role};
use crate::journal::{known_bits_only, Breach};
use crate::{deny_unless, require};

/// The MPT entries that need looking after, by index.
#[derive(Default)]
pub struct Regions {
    windows: BTreeSet<u32>,
    /// Given back to software, which may edit them in ICM and return them without a mailbox.
    released: BTreeSet<u32>,
}

impl Regions {
    pub fn create(&mut self, memory: &mut Memory, command: &Command, has_windows: bool) -> Outcome {
        let entry: Mpt = command.read(memory)?;
        require!(
            entry.region() || has_windows,
            "INIT_HCA did not turn memory windows on"
        );
        self.take(memory, command.number, entry).map(|()| 0)
    }

    fn take(&mut self, memory: &mut Memory, index: u32, entry: Mpt) -> Result<(), Refusal> {
        memory.create_region(index, entry.as_bytes(), decode(memory, &entry)?)?;
        self.released.remove(&index);
        if !entry.region() {
            self.windows.insert(index);
        }
        Ok(())
    }

    pub fn destroy(&mut self, memory: &mut Memory, command: &Command) -> Outcome {
        let index = command.number;
        let mut windows = self
            .windows
            .iter()
            .filter_map(|window| memory.regions.get(window));
        if windows.any(|window| !window.free && window.parent == Some(index)) {
            return Err(Status::RegionBound.into());
        }
        let entry = Mpt::from_prefix(&memory.destroy_region(index)?).with_status(MPT_SOFTWARE_OWNS);
        memory.write_table(
            memory.profile.table(Role::Mpt)?.address(index),
            entry.as_bytes(),
        )?;
        self.windows.remove(&index);
        self.released.insert(index);
        match command.output {
            // iPXE asks for the entry, but has no mailbox for it.
            0 => Ok(0),
            _ => command.hand_back(memory, entry.as_bytes()),
        }
    }

    /// Runs `SYNC_TPT`, which ends mlx4's re-registration of a region.
    pub fn take_back_edited(&mut self, memory: &mut Memory) -> Outcome {
        for index in self.released.clone() {
            let entry =
                memory.get_from_table::<Mpt>(memory.profile.table(Role::Mpt)?.address(index));
            match entry
                .ok()
                .filter(|entry| memory.profile.index(Role::Mpt, entry.key()) == index)
            {
                Some(entry) if entry.status() == MPT_SOFTWARE_OWNS => {}
                Some(entry) => self.take(memory, index, known_bits_only(entry)?)?,
                // Its page has left ICM since.
                None => drop(self.released.remove(&index)),
            }
        }
        Ok(0)
    }
}

fn mtt_address(memory: &Memory, entry: &Mpt) -> Result<u64, Breach> {
    Ok(memory
        .profile
        .table(Role::Mtt)?
        .base
        .wrapping_add(entry.mtt_offset()))
}

/// The pages of a region whose first byte has the address `start`.
fn pages(memory: &Memory, entry: &Mpt, shift: u32, start: u64) -> Result<Pages, Breach> {
    require!(
        (ICM_PAGE_SHIFT..32).contains(&shift),
        "the card has no pages of 2^{shift} bytes"
    );
    Ok(Pages {
        mtt: mtt_address(memory, entry)?,
        shift,
        offset: start % (1 << shift),
    })
}

/// The rights in anything that has fields for them.
macro_rules! remote_rights {
    ($from:expr) => {
        Rights {
            local_write: false,
            remote_read: $from.remote_read(),
            remote_write: $from.remote_write(),
            atomic: $from.atomic(),
        }
    };
}

fn decode(memory: &Memory, entry: &Mpt) -> Result<Region, Breach> {
    require!(
        matches!(entry.status(), 0 | MPT_FREE | MPT_SOFTWARE_OWNS),
        "there is no status {}",
        entry.status()
    );
    require!(
        entry.first_byte_offset() == 0,
        "no known driver gives the first byte's offset"
    );
    let free = entry.status() == MPT_FREE || !entry.region();
    require!(
        free || entry.local_read(),
        "the region does not allow local reads"
    );
    if entry.fast_registration() {
        let bytes = u64::from(entry.mtt_count()) * MttEntry::SIZE as u64;
        memory
            .profile
            .table(Role::Mtt)?
            .check_span(mtt_address(memory, entry)?, bytes)?;
    }
    let translated = !free && !entry.physical();
    Ok(Region {
        key: rotate_key(entry.key()),
        pd: entry.pd(),
        start: entry.start(),
        length: if entry.length_overflow() {
            u64::MAX
        } else {
            entry.length()
        },
        rights: Rights {
            local_write: entry.local_write(),
            ..remote_rights!(entry)
        },
        pages: translated
            .then(|| pages(memory, entry, entry.page_shift(), entry.start()))
            .transpose()?,
        free,
        window: !entry.region(),
        remote_invalidation: entry.remote_invalidation(),
        ..Region::default()
    })
}

/// The index of a key, what is there now, and the entry that it was made with.
fn find(memory: &Memory, who: Accessor, key: u32) -> Result<(u32, Region, Mpt), Failure> {
    let index = memory.index_of_key(key);
    let region = memory
        .regions
        .get(&index)
        .filter(|region| region.pd == who.pd);
    match (region, memory.context(Role::Mpt, index)) {
        (Some(region), Ok(entry)) => Ok((index, region.clone(), Mpt::from_prefix(entry))),
        _ => Err(Failure::Denied(
            Syndrome::WindowBind,
            format!("PD {} has no entry for key {key:#x}", who.pd),
        )),
    }
}

pub fn fast_register(
    memory: &mut Memory,
    who: Accessor,
    request: FastRegister,
) -> Result<(), Failure> {
    let key = request.key();
    let (index, old, entry) = find(memory, who, key)?;
    let remote = remote_rights!(request);
    deny_unless!(
        entry.fast_registration() && old.free,
        WindowBind,
        "key {key:#x} does not wait to be registered"
    );
    deny_unless!(
        entry.remote_access() || remote == Rights::default(),
        WindowBind,
        "key {key:#x} is for local use"
    );
    require!(
        request.local_read() && request.first_byte_offset() == 0,
        "a registration has no local reads, or an offset"
    );

    let pages = pages(memory, &entry, request.log_page_size(), request.start())?;
    let count = pages
        .offset
        .saturating_add(request.length())
        .div_ceil(1 << pages.shift);
    let room = entry.mtt_count().min(MAX_FAST_REGISTRATION_PAGES);
    deny_unless!(
        count <= room.into(),
        WindowBind,
        "key {key:#x} has room for {room} pages, not {count}"
    );
    let mut list = vec![0; count as usize * MttEntry::SIZE];
    let in_page = request.page_list() as usize % ICM_PAGE_SIZE;
    require!(
        in_page % LINE == 0 && in_page + list.len() <= ICM_PAGE_SIZE,
        "the page list is unaligned, or leaves its page"
    );
    memory.read(request.page_list(), &mut list)?;
    memory.write_table(pages.mtt, &list)?;
    pages.check(memory, request.length())?;

    let rights = Rights {
        local_write: request.local_write(),
        ..remote
    };
    let region = Region {
        key,
        start: request.start(),
        length: request.length(),
        rights,
        pages: Some(pages),
        free: false,
        ..old
    };
    memory.regions.insert(index, region);
    Ok(())
}

/// A key that is free already stays so, as the specification has it.
pub fn invalidate(memory: &mut Memory, who: Accessor, key: u32) -> Result<(), Failure> {
    let (index, old, entry) = find(memory, who, key)?;
    let owned = old.free || (old.key == key && old.qpn.is_none_or(|qpn| qpn == who.qpn));
    deny_unless!(
        entry.local_invalidation() && owned,
        WindowBind,
        "key {key:#x} cannot be invalidated"
    );
    memory.regions.insert(index, Region { free: true, ..old });
    Ok(())
}

pub fn bind(memory: &mut Memory, who: Accessor, request: Bind) -> Result<(), Failure> {
    let (key, length, type_2) = (request.new_remote_key(), request.length(), request.type_2());
    let (index, old, entry) = find(memory, who, key)?;
    deny_unless!(
        old.window && entry.bound_to_qp() == type_2,
        WindowBind,
        "key {key:#x} is no window of that type"
    );
    deny_unless!(
        !type_2 || (old.free && length != 0),
        WindowBind,
        "a type 2 window is unbound only by invalidation"
    );
    deny_unless!(
        type_2 || !request.zero_based(),
        WindowBind,
        "a type 1 window cannot start at zero"
    );
    if length == 0 {
        memory.regions.insert(
            index,
            Region {
                key,
                free: true,
                ..old
            },
        );
        return Ok(());
    }

    let (parent, region, parent_entry) = find(memory, who, request.local_key())?;
    let rights = remote_rights!(request);
    let offset = request.address().checked_sub(region.start);
    let inside = offset.filter(|offset| {
        offset
            .checked_add(length)
            .is_some_and(|end| end <= region.length)
    });
    let open =
        region.key == request.local_key() && !region.free && !region.window && parent_entry.bind();
    let allowed = region.rights.local_write || !(rights.remote_write || rights.atomic);
    let (Some(offset), Some(pages), true) = (inside, region.pages, open && allowed) else {
        return Err(Failure::Denied(
            Syndrome::WindowBind,
            format!("key {:#x} does not allow the window", region.key),
        ));
    };
    let window = Region {
        key,
        start: if request.zero_based() {
            0
        } else {
            request.address()
        },
        length,
        rights,
        pages: Some(Pages {
            offset: pages.offset + offset,
            ..pages
        }),
        free: false,
        qpn: type_2.then_some(who.qpn),
        parent: Some(parent),
        ..old
    };
    memory.regions.insert(index, window);
    Ok(())
}
