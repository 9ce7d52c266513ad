// SPDX-License-Identifier: GPL-2.0

//! Hiding values from the optimiser, as `OPTIMIZER_HIDE_VAR()` does in C.
//!
//! In a loop with several exits, LLVM turns each stepped value into a base and an offset, and then
//! runs out of registers. A value that it cannot see through stays in one. This emits no code.

use core::{arch::asm, ptr::NonNull};

/// Returns `value`.
#[inline(always)]
#[allow(asm_sub_register)]
pub(crate) fn number(mut value: u32) -> u32 {
    // SAFETY: There is no instruction.
    unsafe { asm!("/* {} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags)) };
    value
}

/// Returns `pointer`.
#[inline(always)]
pub(crate) fn pointer<T>(pointer: NonNull<T>) -> NonNull<T> {
    let mut raw = pointer.as_ptr();
    // SAFETY: There is no instruction, so the pointer stays what it was.
    unsafe {
        asm!("/* {} */", inout(reg) raw, options(pure, readonly, nostack, preserves_flags));
        NonNull::new_unchecked(raw)
    }
}

/// Returns `value`.
#[inline(always)]
pub(crate) fn reference<T>(value: &T) -> &T {
    // SAFETY: The pointer is that of the reference.
    unsafe { pointer(value.into()).as_ref() }
}

/// Keeps the branch that it is in from being merged with another, or turned into a selection.
#[inline(always)]
pub(crate) fn branch() {
    // SAFETY: There is no instruction.
    unsafe { asm!("", options(nomem, nostack, preserves_flags)) };
}

/// Likewise, and marks it as seldom taken.
#[cold]
#[inline(always)]
pub(crate) fn seldom() {
    branch();
}

/// Has what is in memory loaded again. Part of a word then costs one load, and no shifts.
#[inline(always)]
pub(crate) fn reload() {
    // SAFETY: There is no instruction.
    unsafe { asm!("", options(nostack, preserves_flags)) };
}
