// SPDX-License-Identifier: GPL-2.0

//! Directories of our own, below the module's.

use super::{c_string, Groups, OfDirectory};
use crate::bindings;
use core::ptr::NonNull;
use kernel::{error::to_result, prelude::*, sync::Arc};

/// A sysfs directory. Dropping it waits for those who are reading its files.
///
/// # Invariants
///
/// `kobject` came from `kobject_create_and_add`, and we own that reference.
pub(crate) struct Directory {
    kobject: NonNull<bindings::kobject>,
    _groups: Groups<OfDirectory>,
    _parent: Option<Arc<Directory>>,
}

// SAFETY: A kobject may be used and released from any thread, and `Groups` is `Send`.
unsafe impl Send for Directory {}
// SAFETY: A shared directory only serves as a parent, which sysfs locks for itself.
unsafe impl Sync for Directory {}

impl Directory {
    /// Makes a directory in `parent`, or else in `/sys/module/NAME`.
    pub(crate) fn new(
        parent: Option<Arc<Self>>,
        name: &str,
        groups: Groups<OfDirectory>,
    ) -> Result<Self> {
        let name = c_string(name)?;
        // SAFETY: The parent is live: the module's kobject is made before any of its code that can
        // allocate runs, and outlasts its exit function. The name is copied.
        let kobject = unsafe {
            let parent = match &parent {
                Some(parent) => parent.kobject.as_ptr(),
                None => bindings::this_module_kobject(),
            };
            bindings::kobject_create_and_add(name.as_char_ptr(), parent)
        };
        let list = groups.as_ptr();
        // INVARIANT: Created above.
        let this = Self {
            kobject: NonNull::new(kobject).ok_or(ENOMEM)?,
            _groups: groups,
            _parent: parent,
        };
        // SAFETY: Such a kobject takes `kobj_attribute`s, and `drop` removes them before they go.
        to_result(unsafe { bindings::sysfs_create_groups(kobject, list) })?;
        Ok(this)
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // SAFETY: We own the reference. Deleting removes all files below, and waits for callbacks.
        unsafe {
            bindings::kobject_del(self.kobject.as_ptr());
            bindings::kobject_put(self.kobject.as_ptr());
        }
    }
}
