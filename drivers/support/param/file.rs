// SPDX-License-Identifier: GPL-2.0

//! Optional files, through the firmware loader.

use crate::bindings;
use core::{
    ptr::{self, NonNull},
    slice,
};
use kernel::{device::Device, error::to_result, prelude::*};

/// The contents of a file from the firmware search path.
///
/// The kernel crate's `Firmware` may wait a minute for a user-space helper if the file is missing.
///
/// # Invariants
///
/// We own the `struct firmware`.
pub(crate) struct ConfigurationFile(NonNull<bindings::firmware>);

impl ConfigurationFile {
    /// Reads a file, if there is one with anything in it.
    pub(crate) fn read(name: &CStr, device: &Device) -> Result<Option<Self>> {
        let mut firmware = ptr::null();
        // `Device` is a transparent wrapper of `struct device`.
        let device = ptr::from_ref(device).cast_mut().cast();
        // SAFETY: All three pointers are valid for the call.
        let status =
            unsafe { bindings::request_firmware_direct(&mut firmware, name.as_char_ptr(), device) };
        match to_result(status) {
            // INVARIANT: The loader handed it over.
            Ok(()) => Ok(NonNull::new(firmware.cast_mut()).map(Self)),
            // The loader refuses an empty file as invalid.
            Err(error) if error == ENOENT || error == EINVAL => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: The firmware holds `size` bytes at `data`, unchanged until it is released.
        unsafe {
            let firmware = self.0.as_ref();
            slice::from_raw_parts(firmware.data, firmware.size)
        }
    }
}

impl Drop for ConfigurationFile {
    fn drop(&mut self) {
        // SAFETY: We own it.
        unsafe { bindings::release_firmware(self.0.as_ptr()) };
    }
}
