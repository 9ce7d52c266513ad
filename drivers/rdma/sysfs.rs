// SPDX-License-Identifier: GPL-2.0

//! The driver's files in the sysfs directories of a device and its ports.

use crate::{
    bindings,
    support::sysfs::{self, Group, Groups, Kind, OfDevice},
};
use kernel::{error::to_result, prelude::*};

/// The directory of a port. Its files are told the port's number.
pub(crate) enum OfPort {}

// SAFETY: `ib_port_attribute` starts with `attr`, and the callbacks only forward.
unsafe impl Kind for OfPort {
    type Raw = bindings::ib_port_attribute;
    type Owner = u8;

    fn describe(attr: bindings::attribute) -> Self::Raw {
        Self::Raw {
            attr,
            show: Some(show),
            store: Some(store),
        }
    }
}

/// # Safety
///
/// Only sysfs may call this.
unsafe extern "C" fn show(
    _: *mut bindings::ib_device,
    port: u32,
    attribute: *mut bindings::ib_port_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: sysfs passes one of our attributes, which outlive their files, and its page.
    unsafe { sysfs::show::<OfPort>(attribute, port as u8, page) }
}

/// # Safety
///
/// Only sysfs may call this.
unsafe extern "C" fn store(
    _: *mut bindings::ib_device,
    port: u32,
    attribute: *mut bindings::ib_port_attribute,
    text: *const c_char,
    length: usize,
) -> isize {
    // SAFETY: As in `show`; `text` holds `length` bytes.
    unsafe { sysfs::store::<OfPort>(attribute, port as u8, text, length) }
}

/// All the files of one device. They exist before user space hears of it.
pub(crate) struct Files {
    main: Groups<OfDevice>,
    others: Groups<OfDevice>,
    ports: Groups<OfPort>,
}

impl Files {
    /// Only `main` is also shown in other network namespaces. Each port gets `ports`.
    pub(crate) fn new(
        main: Group<OfDevice>,
        others: impl IntoIterator<Item = Group<OfDevice>>,
        ports: impl IntoIterator<Item = Group<OfPort>>,
    ) -> Result<Self> {
        Ok(Self {
            main: Groups::new([main])?,
            others: Groups::new(others)?,
            ports: Groups::new(ports)?,
        })
    }

    /// Names the groups that the core creates itself. `self` must outlast the registration.
    pub(super) fn install(&self, ops: &mut bindings::ib_device_ops) {
        // SAFETY: A list of groups always has at least its end mark.
        ops.device_group = unsafe { *self.main.as_ptr() };
        ops.port_groups = self.ports.as_ptr();
    }

    /// Creates the groups that the core has no room for. They go with the device's directory.
    ///
    /// # Safety
    ///
    /// `device` must have its directory, and `self` must outlast that.
    pub(super) unsafe fn create(&self, device: *mut bindings::ib_device) -> Result {
        // SAFETY: The groups are for a device's directory; the rest is passed on to the caller.
        to_result(unsafe {
            let directory = &raw mut (*bindings::ib_device_dev(device)).kobj;
            bindings::sysfs_create_groups(directory, self.others.as_ptr())
        })
    }
}
