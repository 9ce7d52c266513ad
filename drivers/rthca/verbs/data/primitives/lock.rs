// SPDX-License-Identifier: GPL-2.0

//! The kernel's spinlock, taken as C takes it.
//!
//! The kernel crate's guards reach it through helpers, which makes them 19 instructions dearer: a
//! fifth of a whole post. This is still a `spinlock_t`, so lockdep, paravirtual locking and
//! `PREEMPT_RT` work as usual.

use crate::bindings;
use kernel::{
    prelude::*,
    sync::lock::{spinlock::SpinLockBackend, Backend, Lock},
};

/// A lock that may be taken in any context.
pub(crate) type IrqLock<T> = Lock<T, Spin<true>>;

/// A lock that is only taken under an [`IrqLock`].
pub(crate) type InnerLock<T> = Lock<T, Spin<false>>;

/// The backend of both.
pub(crate) struct Spin<const SAVES_IRQ: bool>;

/// Where C's macros come down to exported functions, those are called with no helper between.
#[cfg(all(
    CONFIG_X86,
    CONFIG_SMP,
    CONFIG_UNINLINE_SPIN_UNLOCK,
    not(CONFIG_PREEMPT_RT)
))]
use bindings::{
    _raw_spin_lock as spin_lock, _raw_spin_lock_irqsave as spin_lock_irqsave,
    _raw_spin_unlock as spin_unlock, _raw_spin_unlock_irqrestore as spin_unlock_irqrestore,
};
#[cfg(not(all(
    CONFIG_X86,
    CONFIG_SMP,
    CONFIG_UNINLINE_SPIN_UNLOCK,
    not(CONFIG_PREEMPT_RT)
)))]
use bindings::{spin_lock, spin_lock_irqsave, spin_unlock, spin_unlock_irqrestore};

// SAFETY: A `spinlock_t` gives mutual exclusion, and `relock` is the default one.
unsafe impl<const SAVES_IRQ: bool> Backend for Spin<SAVES_IRQ> {
    type State = bindings::spinlock_t;
    type GuardState = c_ulong;

    unsafe fn init(
        state: *mut Self::State,
        name: *const c_char,
        key: *mut bindings::lock_class_key,
    ) {
        // SAFETY: Both backends have the same state and the same contract.
        unsafe { SpinLockBackend::init(state, name, key) }
    }

    #[inline(always)]
    unsafe fn lock(state: *mut Self::State) -> c_ulong {
        // SAFETY: The lock is initialised. Without `PREEMPT_RT` it is a union of the raw lock.
        unsafe {
            if SAVES_IRQ {
                return spin_lock_irqsave(state.cast());
            }
            spin_lock(state.cast());
        }
        0
    }

    unsafe fn try_lock(_: *mut Self::State) -> Option<c_ulong> {
        // A try may always fail, and the data path makes none.
        None
    }

    #[inline(always)]
    unsafe fn unlock(state: *mut Self::State, flags: &c_ulong) {
        // SAFETY: The caller holds the lock, and `flags` came from taking it.
        unsafe {
            match SAVES_IRQ {
                true => spin_unlock_irqrestore(state.cast(), *flags),
                false => spin_unlock(state.cast()),
            }
        }
    }

    #[inline(always)]
    unsafe fn assert_is_held(state: *mut Self::State) {
        // Every guard asks, and without lockdep the helper is an empty call.
        if cfg!(CONFIG_LOCKDEP) {
            // SAFETY: As in `init`.
            unsafe { SpinLockBackend::assert_is_held(state) }
        }
    }
}
