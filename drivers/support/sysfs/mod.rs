// SPDX-License-Identifier: GPL-2.0

//! Groups of sysfs attributes, built at run time from closures.
//!
//! ```ignore
//! let mut group = Group::<OfDevice>::named("profile")?;
//! group.constant("num_qp", 65536)?;
//! group.readable("pinned_bytes", move |(), page| page.line(card.pinned_bytes()))?;
//! let groups = Groups::new([group])?;
//! ```

mod directory;
mod kinds;

pub(crate) use directory::Directory;
pub(crate) use kinds::{OfDevice, OfDirectory};

use crate::bindings;
use core::{fmt, ptr, slice};
use kernel::{page::PAGE_SIZE, prelude::*, str::CString};

/// A kind of sysfs directory. Each has a C attribute type of its own, with its own callbacks.
///
/// # Safety
///
/// `Raw` starts with the `struct attribute` given to `describe`. Its callbacks do nothing with the
/// attribute but pass it to [`show`] and [`store`].
pub(crate) unsafe trait Kind: 'static {
    /// The C attribute type.
    type Raw;
    /// Tells a file which directory it was reached through, such as a port's number.
    type Owner;

    /// Adds the callbacks to a name and mode.
    fn describe(attribute: bindings::attribute) -> Self::Raw;
}

/// The page that a file's or a parameter's text is written to.
pub(crate) struct Page<'a>(kernel::str::Formatter<'a>);

impl Page<'_> {
    /// Writes a value and the newline after it.
    pub(crate) fn line(&mut self, value: impl fmt::Display) -> Result {
        fmt::Write::write_fmt(&mut self.0, format_args!("{value}\n")).map_err(|_| EFBIG)
    }

    /// Has `write` fill a page, and returns the length of the text or a negative error number.
    ///
    /// # Safety
    ///
    /// `page` is the zeroed page that sysfs hands to a `show` callback.
    pub(super) unsafe fn fill(
        page: *mut c_char,
        write: impl FnOnce(&mut Page<'_>) -> Result,
    ) -> c_int {
        // SAFETY: The page is initialised and ours alone. sysfs wants its last byte left.
        let bytes = unsafe { slice::from_raw_parts_mut(page.cast(), PAGE_SIZE - 1) };
        let mut page = Page(kernel::str::Formatter::new(bytes));
        match write(&mut page) {
            Ok(()) => page.0.bytes_written().min(PAGE_SIZE - 1) as c_int,
            Err(error) => error.to_errno(),
        }
    }
}

type Show<O> = KBox<dyn Fn(O, &mut Page<'_>) -> Result + Send + Sync>;
type Store<O> = KBox<dyn Fn(O, &str) -> Result + Send + Sync>;

/// # Invariants
///
/// `raw` points into `_name`.
#[repr(C)]
struct File<K: Kind> {
    raw: K::Raw,
    show: Show<K::Owner>,
    store: Option<Store<K::Owner>>,
    _name: CString,
}

/// The body of a [`Kind`]'s `show` callback.
///
/// # Safety
///
/// `raw` belongs to live [`Groups<K>`], and `page` is what sysfs passed.
pub(crate) unsafe fn show<K: Kind>(
    raw: *const K::Raw,
    owner: K::Owner,
    page: *mut c_char,
) -> isize {
    // SAFETY: `raw` is the first field of a live `File`, which is never changed once shared.
    let file = unsafe { &*raw.cast::<File<K>>() };
    // SAFETY: The caller vouches for `page`.
    unsafe { Page::fill(page, |page| (file.show)(owner, page)) as isize }
}

/// The body of a [`Kind`]'s `store` callback.
///
/// # Safety
///
/// `raw` belongs to live [`Groups<K>`], and `text` holds `length` bytes.
pub(crate) unsafe fn store<K: Kind>(
    raw: *const K::Raw,
    owner: K::Owner,
    text: *const c_char,
    length: usize,
) -> isize {
    // SAFETY: `raw` is the first field of a live `File`, and the caller vouches for `text`.
    let (file, text) = unsafe {
        (
            &*raw.cast::<File<K>>(),
            slice::from_raw_parts(text.cast(), length),
        )
    };
    let stored = match (&file.store, core::str::from_utf8(text)) {
        (Some(store), Ok(text)) => store(owner, text.trim_ascii()),
        (Some(_), Err(_)) => Err(EINVAL),
        (None, _) => Err(EIO),
    };
    stored.map_or_else(|error| error.to_errno() as isize, |()| length as isize)
}

/// Files that lie together, either in their owner's directory or in one below it.
pub(crate) struct Group<K: Kind> {
    name: Option<CString>,
    files: KVec<KBox<File<K>>>,
}

// SAFETY: The only pointers in a file lead to its own name and to code. Its closures are `Send`.
unsafe impl<K: Kind> Send for Group<K> {}
// SAFETY: A shared group is never changed, and its closures are `Sync`.
unsafe impl<K: Kind> Sync for Group<K> {}

impl<K: Kind> Group<K> {
    /// A group whose files lie in their owner's directory.
    pub(crate) fn new() -> Self {
        Self {
            name: None,
            files: KVec::new(),
        }
    }

    /// A group that is a directory.
    pub(crate) fn named(name: &str) -> Result<Self> {
        Ok(Self {
            name: Some(c_string(name)?),
            files: KVec::new(),
        })
    }

    /// Adds a file that never changes.
    pub(crate) fn constant(
        &mut self,
        name: &str,
        value: impl fmt::Display + Send + Sync + 'static,
    ) -> Result {
        self.readable(name, move |_, page| page.line(&value))
    }

    /// Adds a file that anyone may read.
    pub(crate) fn readable(
        &mut self,
        name: &str,
        show: impl Fn(K::Owner, &mut Page<'_>) -> Result + Send + Sync + 'static,
    ) -> Result {
        self.add(name, KBox::new(show, GFP_KERNEL)?, None)
    }

    /// Adds a file that only root may read and write. `store` gets trimmed text.
    pub(crate) fn writable(
        &mut self,
        name: &str,
        show: impl Fn(K::Owner, &mut Page<'_>) -> Result + Send + Sync + 'static,
        store: impl Fn(K::Owner, &str) -> Result + Send + Sync + 'static,
    ) -> Result {
        self.add(
            name,
            KBox::new(show, GFP_KERNEL)?,
            Some(KBox::new(store, GFP_KERNEL)?),
        )
    }

    fn add(&mut self, name: &str, show: Show<K::Owner>, store: Option<Store<K::Owner>>) -> Result {
        let name = c_string(name)?;
        let mut attribute: bindings::attribute = pin_init::zeroed();
        attribute.name = name.as_char_ptr();
        attribute.mode = if store.is_some() { 0o600 } else { 0o444 };
        // SAFETY: The attribute is valid, and this only stores a pointer to a static key in it.
        unsafe { bindings::sysfs_attr_init(&mut attribute) };
        // INVARIANT: The bytes of a `CString` stay where they are when it moves.
        let file = File {
            raw: K::describe(attribute),
            show,
            store,
            _name: name,
        };
        Ok(self.files.push(KBox::new(file, GFP_KERNEL)?, GFP_KERNEL)?)
    }
}

fn c_string(text: &str) -> Result<CString> {
    CString::try_from_fmt(format_args!("{text}"))
}

/// Finished groups, in the form that C takes them. They must outlive their files in sysfs.
///
/// # Invariants
///
/// `list` points at each of `_raw`, which point into `_groups` and at null-terminated parts of
/// `_attributes`. `list` ends with a null. None of the vectors changes.
pub(crate) struct Groups<K: Kind> {
    list: KVec<*const bindings::attribute_group>,
    _raw: KVec<bindings::attribute_group>,
    _attributes: KVec<KVec<*const bindings::attribute>>,
    _groups: KVec<Group<K>>,
}

// SAFETY: The pointers lead only to what the value owns, and `Group` is `Send`.
unsafe impl<K: Kind> Send for Groups<K> {}
// SAFETY: Nothing in it changes, and `Group` is `Sync`.
unsafe impl<K: Kind> Sync for Groups<K> {}

impl<K: Kind> Groups<K> {
    pub(crate) fn new(groups: impl IntoIterator<Item = Group<K>>) -> Result<Self> {
        let (mut owned, mut attributes, mut raw) = (KVec::new(), KVec::new(), KVec::new());
        for group in groups {
            let files =
                null_terminated(group.files.iter().map(|file| ptr::from_ref(&**file).cast()))?;
            let mut described: bindings::attribute_group = pin_init::zeroed();
            described.name = group
                .name
                .as_ref()
                .map_or(ptr::null(), |name| name.as_char_ptr());
            described.__bindgen_anon_2.attrs_const = files.as_ptr();
            raw.push(described, GFP_KERNEL)?;
            attributes.push(files, GFP_KERNEL)?;
            owned.push(group, GFP_KERNEL)?;
        }
        // INVARIANT: Every pointer leads into a heap block, which moving its owner leaves alone.
        Ok(Self {
            list: null_terminated(raw.iter().map(ptr::from_ref))?,
            _raw: raw,
            _attributes: attributes,
            _groups: owned,
        })
    }

    /// The null-terminated list of groups. C only reads it.
    pub(crate) fn as_ptr(&self) -> *mut *const bindings::attribute_group {
        self.list.as_ptr().cast_mut()
    }
}

fn null_terminated<T>(pointers: impl Iterator<Item = *const T>) -> Result<KVec<*const T>> {
    let mut list = KVec::new();
    for pointer in pointers.chain([ptr::null()]) {
        list.push(pointer, GFP_KERNEL)?;
    }
    Ok(list)
}
