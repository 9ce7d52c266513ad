// SPDX-License-Identifier: GPL-2.0

//! Tracepoints that a module defines itself; the kernel crate's macro knows only the kernel's.

/// Declares a safe function for each tracepoint, which costs one patched no-op while it is off.
///
/// `fn name(..) = point` needs the C tracepoint `point`, and a helper `trace_point` that fires it.
macro_rules! tracepoints {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident($($argument:ident: $type:ty),*) = $point:ident;
    )*) => {$(::kernel::macros::paste! {
        /// Whether the tracepoint is on.
        #[inline(always)]
        pub(crate) fn [<$name _enabled>]() -> bool {
            #[cfg(CONFIG_TRACEPOINTS)]
            {
                #[allow(improper_ctypes)]
                extern "C" {
                    static mut [<__tracepoint_ $point>]: ::kernel::bindings::tracepoint;
                }
                // SAFETY: The symbol is a tracepoint, whose `key` is a static key that starts off.
                unsafe {
                    ::kernel::jump_label::static_branch_unlikely!(
                        [<__tracepoint_ $point>],
                        ::kernel::bindings::tracepoint,
                        key
                    )
                }
            }
            #[cfg(not(CONFIG_TRACEPOINTS))]
            false
        }

        $(#[$attribute])*
        #[inline(always)]
        pub(crate) fn $name($($argument: $type),*) {
            if ![<$name _enabled>]() {
                return;
            }
            // SAFETY: A pointer among the arguments comes from a live reference, and the
            // tracepoint only reads through it during the call.
            unsafe {
                $crate::bindings::[<trace_ $point>](
                    $($crate::support::trace::Argument::into_c($argument)),*
                )
            }
        }
    })*};
}

use kernel::{device::Device, prelude::*};

/// What can be handed to a tracepoint.
pub(crate) trait Argument {
    /// The type in C.
    type C;

    fn into_c(self) -> Self::C;
}

macro_rules! plain_arguments {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            type C = Self;

            fn into_c(self) -> Self {
                self
            }
        }
    )*};
}

plain_arguments!(bool, u8, u16, u32, u64);

impl Argument for &Device {
    type C = *const c_char;

    fn into_c(self) -> Self::C {
        self.name().as_char_ptr()
    }
}
