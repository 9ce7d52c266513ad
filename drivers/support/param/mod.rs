// SPDX-License-Identifier: GPL-2.0

//! Module parameters that show in sysfs, declared from a table.
//!
//! Those of `module!` cannot be read back, and each has a variable of its own. Here one value takes
//! all parameters, so that several names can mean one thing.

mod file;
pub(crate) mod host;
pub(crate) mod table;

pub(crate) use file::ConfigurationFile;

use super::sysfs::Page;
use crate::bindings;
use core::cell::UnsafeCell;
use kernel::prelude::*;

/// How a parameter is listed by `modinfo`.
#[derive(Clone, Copy)]
pub(crate) struct Declaration {
    pub(crate) name: &'static str,
    pub(crate) type_name: &'static str,
    /// The description, in pieces.
    pub(crate) description: [&'static str; 3],
}

/// The value that takes a module's parameters; see [`module_parameters!`].
pub(crate) trait Parameters: Send + Sized + 'static {
    const DECLARATIONS: &'static [Declaration];

    /// Where the value lives.
    fn storage() -> &'static Guarded<Self>;

    /// Takes a parameter while the module loads. An error fails the load.
    fn set(&mut self, name: &str, text: &str) -> Result;

    /// Shows a parameter in sysfs, where it is read-only.
    fn show(&self, name: &str, page: &mut Page<'_>) -> Result;
}

/// A static value behind the module's parameter lock, a mutex that needs no setting up.
///
/// All such values share that lock, so their uses must not nest.
pub(crate) struct Guarded<T>(UnsafeCell<T>);

// SAFETY: The value is only reached with the lock held.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// Runs `use_value` with the lock held. May sleep.
    pub(crate) fn with<R>(&self, use_value: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: The module is live while its code runs, and its lock is ready from the start.
        unsafe { bindings::kernel_param_lock(table::this_module()) };
        // SAFETY: We hold the lock.
        let result = use_value(unsafe { &mut *self.0.get() });
        // SAFETY: We took the lock above.
        unsafe { bindings::kernel_param_unlock(table::this_module()) };
        result
    }
}

/// Runs `act` on the parameters' value and the name of one of them.
///
/// # Safety
///
/// `parameter` is in the module's table, and the caller holds the parameter lock.
unsafe fn with_parameter<P: Parameters>(
    parameter: *const bindings::kernel_param,
    act: impl FnOnce(&mut P, &str) -> Result,
) -> Result {
    // SAFETY: The table's names are static C strings, and the lock makes the access exclusive.
    let (name, value) = unsafe {
        (
            CStr::from_char_ptr((*parameter).name),
            &mut *P::storage().0.get(),
        )
    };
    act(value, name.to_str()?)
}

/// # Safety
///
/// Only the kernel's parameter code may call this.
unsafe extern "C" fn set<P: Parameters>(
    text: *const c_char,
    parameter: *const bindings::kernel_param,
) -> c_int {
    // SAFETY: The kernel passes a C string, since we do not take parameters without a value.
    let text = unsafe { CStr::from_char_ptr(text) };
    // SAFETY: The kernel passes an entry of our table, with the lock held.
    let result = unsafe {
        with_parameter(parameter, |value: &mut P, name| {
            value.set(name, text.to_str()?)
        })
    };
    result.map_or_else(Error::to_errno, |()| 0)
}

/// # Safety
///
/// Only the kernel's parameter code may call this.
unsafe extern "C" fn get<P: Parameters>(
    page: *mut c_char,
    parameter: *const bindings::kernel_param,
) -> c_int {
    // SAFETY: The kernel passes sysfs's page and an entry of our table, with the lock held.
    unsafe {
        Page::fill(page, |page| {
            with_parameter(parameter, |value: &mut P, name| value.show(name, page))
        })
    }
}

/// Declares the parameters of a type that implements [`Parameters`].
macro_rules! module_parameters {
    ($type:ty) => {
        const _: () = {
            use $crate::support::param::{table, Parameters};
            const ALL: &[$crate::support::param::Declaration] = <$type>::DECLARATIONS;

            #[link_section = ".modinfo"]
            #[used(compiler)]
            static INFORMATION: [u8; table::information::<0>(ALL).length] =
                table::information(ALL).bytes;

            static NAMES: [u8; table::names::<0>(ALL).length] = table::names(ALL).bytes;

            #[link_section = "__param"]
            #[used(compiler)]
            static TABLE: table::Table<{ ALL.len() }> = table::Table::new::<$type>(&NAMES);
        };
    };
}
