// SPDX-License-Identifier: GPL-2.0

//! Builds the module's `__param` and `.modinfo` entries. All of this runs at compile time.

#![expect(
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    reason = "a panic here fails the build"
)]

use super::{get, set, Declaration, Parameters};
use crate::bindings;
use core::ptr;

/// Text that is cut off at `N` bytes, so that a first pass with `N` = 0 can measure it.
pub(crate) struct Text<const N: usize> {
    pub(crate) bytes: [u8; N],
    pub(crate) length: usize,
}

impl<const N: usize> Text<N> {
    const EMPTY: Self = Self {
        bytes: [0; N],
        length: 0,
    };

    const fn append(&mut self, mut pieces: &[&str]) {
        while let [piece, later @ ..] = pieces {
            let mut bytes = piece.as_bytes();
            while let [byte, rest @ ..] = bytes {
                if self.length < N {
                    self.bytes[self.length] = *byte;
                }
                self.length += 1;
                bytes = rest;
            }
            pieces = later;
        }
    }
}

/// The lines that `modinfo` reads.
pub(crate) const fn information<const N: usize>(mut all: &[Declaration]) -> Text<N> {
    let mut text = Text::EMPTY;
    while let [one, rest @ ..] = all {
        text.append(&[
            "parmtype=",
            one.name,
            ":",
            one.type_name,
            "\0parm=",
            one.name,
            ":",
        ]);
        text.append(&one.description);
        text.append(&["\0"]);
        all = rest;
    }
    text
}

/// The names, as consecutive C strings.
pub(crate) const fn names<const N: usize>(mut all: &[Declaration]) -> Text<N> {
    let mut text = Text::EMPTY;
    while let [one, rest @ ..] = all {
        text.append(&[one.name, "\0"]);
        all = rest;
    }
    text
}

pub(super) const fn this_module() -> *mut bindings::module {
    &raw mut bindings::__this_module
}

/// The entries of the `__param` section.
#[repr(transparent)]
pub(crate) struct Table<const N: usize>([bindings::kernel_param; N]);

// SAFETY: The table is constant, and only C reads it.
unsafe impl<const N: usize> Sync for Table<N> {}

impl<const N: usize> Table<N> {
    /// `names` is what [`names`] made of the declarations.
    pub(crate) const fn new<P: Parameters>(mut names: &'static [u8]) -> Self {
        let mut entries = [bindings::kernel_param {
            name: ptr::null(),
            mod_: this_module(),
            ops: &const {
                bindings::kernel_param_ops {
                    flags: 0,
                    set: Some(set::<P>),
                    get: Some(get::<P>),
                    free: None,
                }
            },
            perm: 0o444,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: ptr::null_mut(),
            },
        }; N];
        let mut index = 0;
        while index < N {
            let (name, rest) = names.split_at(P::DECLARATIONS[index].name.len() + 1);
            assert!(matches!(name, [.., 0]));
            entries[index].name = name.as_ptr().cast();
            names = rest;
            index += 1;
        }
        Self(entries)
    }
}
