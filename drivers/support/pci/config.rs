// SPDX-License-Identifier: GPL-2.0

//! Configuration space across a reset that the PCI core does not know of.

use super::{raw_pci, Function};
use crate::bindings;
use kernel::{error::to_result, pci, prelude::*};

/// The upstream and downstream split transaction controls of a PCI-X bridge, by offset in its
/// capability. The PCI core does not save them.
const SPLIT_CONTROLS: [c_int; 2] = [0x8, 0xc];

/// The configuration of a function or bridge, to be put back after a reset.
pub(crate) struct SavedState<'a> {
    device: &'a pci::Device,
    split_controls: [Option<(c_int, u32)>; 2],
}

impl<'a> SavedState<'a> {
    fn new(device: &'a pci::Device) -> Result<Self> {
        // SAFETY: `device` is a live `struct pci_dev`.
        to_result(unsafe { bindings::pci_save_state(raw_pci(device)) })?;
        Ok(Self {
            device,
            split_controls: [None; 2],
        })
    }

    /// Whether the device answers on the bus.
    pub(crate) fn is_present(&self) -> bool {
        // SAFETY: `device` is a live `struct pci_dev`.
        unsafe { bindings::pci_device_is_present(raw_pci(self.device)) }
    }

    pub(crate) fn restore(self) {
        let raw = raw_pci(self.device);
        for (offset, value) in self.split_controls.into_iter().flatten() {
            // SAFETY: `raw` is a live `struct pci_dev`.
            unsafe { bindings::pci_write_config_dword(raw, offset, value) };
        }
        // SAFETY: `raw` is a live `struct pci_dev`, whose state was saved.
        unsafe { bindings::pci_restore_state(raw) };
    }
}

impl Function {
    pub(crate) fn save_state(&self) -> Result<SavedState<'_>> {
        SavedState::new(self.pci())
    }

    /// Saves the PCI-X bridge above the function, if it has the function's vendor and `device_id`.
    pub(crate) fn save_bridge(&self, device_id: u16) -> Result<Option<SavedState<'_>>> {
        // SAFETY: A function holds its bus, and that its bridge. CAST: `pci::Device` is a
        // transparent wrapper of `struct pci_dev`.
        let bridge = unsafe {
            let raw = bindings::pci_upstream_bridge(self.raw());
            raw.cast::<pci::Device>().as_ref()
        };
        let Some(bridge) = bridge.filter(|bridge| {
            bridge.vendor_id() == self.pci().vendor_id() && bridge.device_id() == device_id
        }) else {
            return Ok(None);
        };

        let raw = raw_pci(bridge);
        let mut state = SavedState::new(bridge)?;
        // SAFETY: `raw` is a live `struct pci_dev`.
        let capability =
            unsafe { bindings::pci_find_capability(raw, bindings::PCI_CAP_ID_PCIX as c_int) };
        if capability == 0 {
            return Err(ENODEV);
        }
        for (saved, offset) in state.split_controls.iter_mut().zip(SPLIT_CONTROLS) {
            let offset = offset.saturating_add(capability.into());
            let mut value = 0;
            // SAFETY: `raw` is a live `struct pci_dev`.
            if unsafe { bindings::pci_read_config_dword(raw, offset, &mut value) } != 0 {
                return Err(ENODEV);
            }
            *saved = Some((offset, value));
        }
        Ok(Some(state))
    }
}
