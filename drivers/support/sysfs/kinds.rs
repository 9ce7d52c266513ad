// SPDX-License-Identifier: GPL-2.0

//! The kinds of directory that the driver core has.

use super::Kind;
use crate::bindings;
use kernel::prelude::*;

macro_rules! kind {
    ($(#[$doc:meta])* $kind:ident, $raw:ty, $owner:ty) => {
        $(#[$doc])*
        pub(crate) enum $kind {}

        // SAFETY: The C type starts with `attr`, and the callbacks only forward.
        unsafe impl Kind for $kind {
            type Raw = $raw;
            type Owner = ();

            fn describe(attribute: bindings::attribute) -> $raw {
                /// # Safety
                ///
                /// Only sysfs may call this.
                unsafe extern "C" fn show(_: *mut $owner, raw: *mut $raw, page: *mut c_char) -> isize {
                    // SAFETY: sysfs passes one of our attributes, which outlive their files.
                    unsafe { super::show::<$kind>(raw, (), page) }
                }

                /// # Safety
                ///
                /// Only sysfs may call this.
                unsafe extern "C" fn store(
                    _: *mut $owner,
                    raw: *mut $raw,
                    text: *const c_char,
                    length: usize,
                ) -> isize {
                    // SAFETY: As in `show`; `text` holds `length` bytes.
                    unsafe { super::store::<$kind>(raw, (), text, length) }
                }

                let mut raw: $raw = pin_init::zeroed();
                raw.attr = attribute;
                raw.__bindgen_anon_1.show = Some(show);
                raw.__bindgen_anon_2.store = Some(store);
                raw
            }
        }
    };
}

kind!(
    /// The directory of a `struct device`.
    OfDevice, bindings::device_attribute, bindings::device
);
kind!(
    /// A [`Directory`](super::Directory).
    OfDirectory, bindings::kobj_attribute, bindings::kobject
);
