// SPDX-License-Identifier: GPL-2.0

//! Memory regions and memory windows.

use super::{
    object::{driver_of, status, Object},
    pd::{self, Pd},
    restrack::Detail,
    udata::User,
};
use crate::bindings;
use core::{mem::MaybeUninit, ptr};
use kernel::prelude::*;

/// What may be done to memory, besides reading it locally.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Access(u32);

impl Access {
    /// Only local reads.
    pub(crate) const READ_ONLY: Self = Self(0);
    /// The device may write for a local QP.
    pub(crate) const LOCAL_WRITE: Self = Self(bindings::IB_ACCESS_LOCAL_WRITE);
    /// Peers may write.
    pub(crate) const REMOTE_WRITE: Self = Self(bindings::IB_ACCESS_REMOTE_WRITE);
    /// Peers may read.
    pub(crate) const REMOTE_READ: Self = Self(bindings::IB_ACCESS_REMOTE_READ);
    /// Peers may run atomic operations.
    pub(crate) const REMOTE_ATOMIC: Self = Self(bindings::IB_ACCESS_REMOTE_ATOMIC);
    /// Windows may be bound to it.
    pub(crate) const BIND: Self = Self(bindings::IB_ACCESS_MW_BIND);

    #[inline(always)]
    pub(super) fn from_raw(flags: c_int) -> Self {
        Self(flags as u32)
    }

    /// The `enum ib_access_flags`.
    #[inline(always)]
    pub(crate) fn bits(self) -> u32 {
        self.0
    }

    /// Whether the memory must be pinned for writing.
    pub(crate) fn writes(self) -> bool {
        // SAFETY: The function only tests bits.
        unsafe { bindings::ib_access_writable(self.0 as c_int) }
    }

    /// Whether all of `rights` are given.
    #[inline(always)]
    pub(crate) fn allows(self, rights: Self) -> bool {
        self.0 & rights.0 == rights.0
    }
}

/// A memory region.
pub(crate) type Mr<D> = Object<D, bindings::ib_mr, <D as Operations>::Mr>;

/// A memory window.
pub(crate) type Mw<D> = Object<D, bindings::ib_mw, <D as Operations>::Mw>;

/// What a fast-registration region was last mapped to.
#[derive(Clone, Copy)]
pub(crate) struct Mapping {
    /// The address of its first byte.
    pub(crate) iova: u64,
    /// Its length.
    pub(crate) length: u64,
    /// The size of the pages in its list.
    pub(crate) page_size: u32,
}

impl<D: Operations> Mr<D> {
    /// The mapping as it is now: a consumer may edit it until it posts the registration.
    #[inline(always)]
    pub(crate) fn mapping(&self) -> Mapping {
        let raw = self.as_raw();
        // SAFETY: The region is live, and its consumer does not change it while it posts it.
        unsafe {
            Mapping {
                iova: (*raw).iova,
                length: (*raw).length,
                page_size: (*raw).page_size,
            }
        }
    }
}

/// A region or window, which the core knows by its key.
pub(crate) trait Keyed {
    /// The key, which is both local and remote.
    fn key(&self) -> u32;
}

/// The two kinds of memory window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WindowType {
    /// Bound by a verb, and usable in the whole protection domain.
    One,
    /// Bound by a work request, and usable through that QP.
    Two,
}

/// Part of a process's memory, as it asks to have it registered.
#[derive(Clone, Copy)]
pub(crate) struct UserRange {
    /// Where it starts in the process.
    pub(crate) address: u64,
    /// Its length.
    pub(crate) length: u64,
    /// The address that work requests give for its first byte.
    pub(crate) iova: u64,
}

/// What a re-registration changes, besides the domain.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    /// Other memory.
    pub(crate) range: Option<UserRange>,
    /// Other rights.
    pub(crate) access: Option<Access>,
}

/// The verbs of regions and windows.
pub(crate) trait Operations: pd::Operations {
    /// The driver's data for a region.
    type Mr: Keyed + Send + Sync;
    /// The driver's data for a window.
    type Mw: Keyed + Send + Sync;

    /// Creates a region in which addresses are DMA addresses.
    fn dma_mr(&self, pd: &Self::Pd, access: Access) -> Result<impl PinInit<Self::Mr, Error>>;

    /// Creates a region of a process's memory.
    fn user_mr(
        &self,
        pd: &Self::Pd,
        user: User<'_, Self>,
        range: UserRange,
        access: Access,
    ) -> Result<impl PinInit<Self::Mr, Error>>;

    /// Changes such a region, which keeps its key. Called only if re-registration is offered.
    fn rereg_mr(
        &self,
        mr: &Self::Mr,
        pd: &Self::Pd,
        user: User<'_, Self>,
        change: Change,
    ) -> Result;

    /// Creates a region for fast registration. Called only if the memory extensions are offered.
    fn fast_mr(&self, pd: &Self::Pd, max_pages: u32) -> Result<impl PinInit<Self::Mr, Error>>;

    /// Empties the page list of such a region. Must not sleep.
    fn clear_pages(mr: &Self::Mr);

    /// Adds a DMA address to that list, unless it is full. Must not sleep.
    fn add_page(mr: &Self::Mr, address: u64) -> Result;

    /// Called before a region is dropped. An error, as for a bound window, keeps it.
    fn revoke_mr(&self, mr: &Self::Mr) -> Result;

    /// Gives the driver's detail of a region.
    fn describe_mr(&self, mr: &Self::Mr, detail: &mut Detail) -> Result;

    /// Creates a window. Called only if windows are offered.
    fn alloc_mw(&self, pd: &Self::Pd, kind: WindowType) -> Result<Self::Mw>;
}

pub(super) fn install<D: Operations>(driver: &D, ops: &mut bindings::ib_device_ops) {
    let features = driver.attributes().features;
    ops.get_dma_mr = Some(get_dma::<D>);
    ops.reg_user_mr = Some(register::<D>);
    ops.dereg_mr = Some(deregister::<D>);
    ops.fill_res_mr_entry = Some(describe::<D>);
    if features.reregistration {
        ops.rereg_user_mr = Some(reregister::<D>);
    }
    if features.memory_extensions {
        ops.alloc_mr = Some(alloc_fast::<D>);
        ops.map_mr_sg = Some(map::<D>);
    }
    if features.windows {
        ops.size_ib_mw = Mw::<D>::SIZE;
        ops.alloc_mw = Some(alloc_window::<D>);
        ops.dealloc_mw = Some(dealloc_window::<D>);
    }
}

/// Runs the body of a callback that returns a new region. Unlike other objects, we allocate it.
fn new_region<D: Operations, I: PinInit<D::Mr, Error>>(
    body: impl FnOnce() -> Result<I>,
) -> *mut bindings::ib_mr {
    let create = || {
        let mut place = KBox::<Mr<D>>::new_uninit(GFP_KERNEL | __GFP_ZERO)?;
        let (data, raw) = (body()?, place.as_mut_ptr().cast::<bindings::ib_mr>());
        // SAFETY: The allocation is zeroed, of the right size, and stays until `deregister`. The
        // core sets the device before anything but the key is used.
        unsafe {
            Mr::<D>::create(raw, data)?;
            let key = Mr::<D>::from_raw(raw).key();
            ((*raw).lkey, (*raw).rkey) = (key, key);
        }
        Ok(KBox::into_raw(place).cast())
    };
    create().unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn get_dma<D: Operations>(
    pd: *mut bindings::ib_pd,
    access: c_int,
) -> *mut bindings::ib_mr {
    // SAFETY: The caller holds the domain for the call.
    let pd = unsafe { Pd::<D>::from_raw(pd) };
    new_region::<D, _>(|| pd.driver().dma_mr(pd, Access::from_raw(access)))
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn register<D: Operations>(
    pd: *mut bindings::ib_pd,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    dma_handle: *mut bindings::ib_dmah,
    udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    new_region::<D, _>(|| {
        // SAFETY: The caller holds the domain for the call, and `udata` is that of this call.
        let (pd, user) = unsafe { (Pd::<D>::from_raw(pd), User::<D>::from_raw(udata)?) };
        let user = user.filter(|_| dma_handle.is_null()).ok_or(EOPNOTSUPP)?;
        let range = UserRange {
            address: start,
            length,
            iova,
        };
        pd.driver()
            .user_mr(pd, user, range, Access::from_raw(access))
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn reregister<D: Operations>(
    mr: *mut bindings::ib_mr,
    flags: c_int,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    pd: *mut bindings::ib_pd,
    udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    let changes = |flag| flags as u32 & flag != 0;
    let change = Change {
        range: changes(bindings::IB_MR_REREG_TRANS).then_some(UserRange {
            address: start,
            length,
            iova,
        }),
        access: changes(bindings::IB_MR_REREG_ACCESS).then_some(Access::from_raw(access)),
    };
    // SAFETY: The core holds the region and the domain for the call, whose `udata` this is.
    let (mr, pd, user) = unsafe {
        (
            Mr::<D>::from_raw(mr),
            Pd::<D>::from_raw(pd),
            User::<D>::from_raw(udata),
        )
    };
    let result = user.and_then(|user| {
        pd.driver()
            .rereg_mr(mr, pd, user.ok_or(EOPNOTSUPP)?, change)
    });
    result.map_or_else(Error::to_ptr, |()| ptr::null_mut())
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn deregister<D: Operations>(
    raw: *mut bindings::ib_mr,
    _: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The region is live until we destroy it.
        let mr = unsafe { Mr::<D>::from_raw(raw) };
        mr.driver().revoke_mr(mr)?;
        // SAFETY: Success makes this the last call for the region, which `new_region` boxed.
        unsafe {
            Mr::<D>::destroy(raw);
            drop(KBox::from_raw(raw.cast::<MaybeUninit<Mr<D>>>()));
        }
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn describe<D: Operations>(
    message: *mut bindings::sk_buff,
    mr: *mut bindings::ib_mr,
) -> c_int {
    // SAFETY: The core holds the region for the call.
    let mr = unsafe { Mr::<D>::from_raw(mr) };
    // SAFETY: `message` is that of this callback.
    unsafe { Detail::fill(message, |detail| mr.driver().describe_mr(mr, detail)) }
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn alloc_fast<D: Operations>(
    pd: *mut bindings::ib_pd,
    kind: bindings::ib_mr_type,
    max_pages: u32,
) -> *mut bindings::ib_mr {
    // SAFETY: The caller holds the domain for the call.
    let pd = unsafe { Pd::<D>::from_raw(pd) };
    let limit = pd.driver().attributes().max_fast_reg_page_list_len;
    new_region::<D, _>(|| match kind {
        bindings::IB_MR_TYPE_MEM_REG if max_pages <= limit => pd.driver().fast_mr(pd, max_pages),
        _ => Err(EINVAL),
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn map<D: Operations>(
    mr: *mut bindings::ib_mr,
    list: *mut bindings::scatterlist,
    entries: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: The consumer holds the region for the call.
    D::clear_pages(unsafe { Mr::<D>::from_raw(mr) });
    // SAFETY: The arguments are the consumer's, and `add_page` gets the same region back.
    unsafe { bindings::ib_sg_to_pages(mr, list, entries, offset, Some(add_page::<D>)) }
}

/// # Safety
///
/// `mr` must be a live region of `D`.
unsafe extern "C" fn add_page<D: Operations>(mr: *mut bindings::ib_mr, address: u64) -> c_int {
    // SAFETY: The caller vouches for the region.
    status(|| D::add_page(unsafe { Mr::<D>::from_raw(mr) }, address))
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn alloc_window<D: Operations>(
    mw: *mut bindings::ib_mw,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core has set the device, the domain and the type.
    let (driver, pd, kind) = unsafe {
        (
            driver_of::<D, _>(mw),
            Pd::<D>::from_raw((*mw).pd),
            (*mw).type_,
        )
    };
    let kind = match kind {
        bindings::IB_MW_TYPE_1 => WindowType::One,
        _ => WindowType::Two,
    };
    status(|| {
        let window = driver.alloc_mw(pd, kind)?;
        // SAFETY: The core has just allocated `size_ib_mw` zeroed bytes, which nobody else knows.
        unsafe {
            (*mw).rkey = window.key();
            Mw::<D>::create(mw, Ok::<_, Error>(window))
        }
    })
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn dealloc_window<D: Operations>(mw: *mut bindings::ib_mw) -> c_int {
    // SAFETY: This is the core's last call for a window that `alloc_window` created.
    unsafe { Mw::<D>::destroy(mw) };
    0
}
