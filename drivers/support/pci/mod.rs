// SPDX-License-Identifier: GPL-2.0

//! A bound PCI function as a counted handle, so that resources need not borrow the binding.

mod config;
mod driver;

pub(crate) use driver::{for_each_held_by_another, Adapter, Power};

use super::completion::Completion;
use crate::bindings;
use core::ops::Range;
use kernel::{
    device::{self, Bound, Core},
    devres,
    dma::{Device as _, DmaMask},
    error::to_result,
    pci,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        Arc, SetOnce,
    },
    time::Delta,
};

fn raw_pci(device: &pci::Device) -> *mut bindings::pci_dev {
    // CAST: `pci::Device` is a transparent wrapper of `struct pci_dev`.
    core::ptr::from_ref(device).cast_mut().cast()
}

struct Shared {
    device: ARef<pci::Device>,
    dma_bytes: Atomic<isize>,
    released: Arc<Completion>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.released.complete();
    }
}

/// An enabled PCI function whose BARs this driver holds.
///
/// # Invariants
///
/// The function stays bound to this driver while any handle lives: [`Binding`] waits for them.
#[derive(Clone)]
pub(crate) struct Function(Arc<Shared>);

impl Function {
    /// The largest piece of a scatter list that the DMA layer may make by merging.
    const LARGEST_SEGMENT: u32 = 1 << 30;

    /// Enables a function for 64-bit DMA and requests its BARs. Bus mastering starts off.
    pub(crate) fn enable(device: &pci::Device<Core<'_>>, name: &'static CStr) -> Result<Self> {
        // SAFETY: Probe has made no DMA mapping yet, so none runs beside these calls.
        unsafe {
            device.dma_set_mask_and_coherent(DmaMask::new::<64>())?;
            device.dma_set_max_seg_size(Self::LARGEST_SEGMENT);
        }
        let raw = raw_pci(device);
        // SAFETY: `raw` points to a live `struct pci_dev` that is being probed. Both calls are
        // managed, and so are undone after the `Binding` below has been dropped.
        unsafe {
            to_result(bindings::pcim_enable_device(raw))?;
            to_result(bindings::pcim_request_all_regions(raw, name.as_char_ptr()))?;
        }

        let released = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
        let shared = Shared {
            device: device.into(),
            dma_bytes: Atomic::new(0),
            released: released.clone(),
        };
        let shared = Arc::new(shared, GFP_KERNEL)?;
        // A failed registration drops its data at once, which must not yet wait for `shared`.
        let binding = Arc::new(SetOnce::new(), GFP_KERNEL)?;
        devres::register(device.as_ref(), binding.clone(), GFP_KERNEL)?;
        binding.populate(Binding {
            device: device.into(),
            released,
        });

        // INVARIANT: The driver core drops the binding, after the driver's data.
        let function = Self(shared);
        function.stop_dma();
        Ok(function)
    }

    pub(crate) fn pci(&self) -> &pci::Device {
        &self.0.device
    }

    #[inline]
    pub(crate) fn dev(&self) -> &device::Device {
        self.pci().as_ref()
    }

    pub(crate) fn bound_pci(&self) -> &pci::Device<Bound> {
        // SAFETY: By the invariant, the device is bound while `self` lives. CAST: The context is
        // only a marker in a transparent wrapper.
        unsafe { &*self.raw().cast() }
    }

    pub(super) fn raw(&self) -> *mut bindings::pci_dev {
        raw_pci(self.pci())
    }

    pub(super) fn raw_device(&self) -> *mut bindings::device {
        // SAFETY: `raw` points to a live `struct pci_dev`.
        unsafe { &raw mut (*self.raw()).dev }
    }

    /// The physical addresses of a memory BAR, if it is there and has been given some.
    pub(crate) fn bar(&self, bar: u32) -> Option<Range<u64>> {
        // SAFETY: `raw` points to a live `struct pci_dev`, whose resources do not change while
        // they are requested.
        let resource = unsafe { (*self.raw()).resource.get(usize::try_from(bar).ok()?)? };
        let is_memory = resource.flags & bindings::IORESOURCE_MEM as c_ulong != 0;
        let end = resource.end.checked_add(1)?;
        (is_memory && !resource.parent.is_null() && resource.start < end)
            .then_some(resource.start..end)
    }

    /// The size of a memory BAR; 0 if there is none.
    pub(crate) fn bar_len(&self, bar: u32) -> u64 {
        self.bar(bar)
            .map_or(0, |range| range.end.saturating_sub(range.start))
    }

    pub(super) fn dma_counter(&self) -> &Atomic<isize> {
        &self.0.dma_bytes
    }

    /// How much coherent memory is allocated for the function.
    pub(crate) fn dma_bytes(&self) -> u64 {
        u64::try_from(self.0.dma_bytes.load(Relaxed)).unwrap_or(0)
    }

    /// Lets the function reach host memory.
    pub(crate) fn start_dma(&self) {
        // SAFETY: `raw` points to a live, enabled `struct pci_dev`.
        unsafe { bindings::pci_set_master(self.raw()) }
    }

    /// Cuts the function off from host memory, and waits for what it has under way.
    pub(crate) fn stop_dma(&self) {
        // SAFETY: `raw` points to a live `struct pci_dev`.
        unsafe { bindings::pci_clear_master(self.raw()) };
        // The answer to a read follows every write that the function had posted.
        if self.is_present() {
            // SAFETY: `raw` points to a live `struct pci_dev`.
            unsafe { bindings::pci_wait_for_pending_transaction(self.raw()) };
        }
    }

    /// Whether the function answers on the bus.
    pub(crate) fn is_present(&self) -> bool {
        // SAFETY: `raw` points to a live `struct pci_dev`.
        unsafe { bindings::pci_device_is_present(self.raw()) }
    }
}

/// Holds up the unbinding of a function until every [`Function`] handle is gone.
struct Binding {
    device: ARef<pci::Device>,
    released: Arc<Completion>,
}

impl Drop for Binding {
    fn drop(&mut self) {
        while !self.released.wait(Delta::from_secs(30)) {
            dev_warn!(self.device, "still in use; waiting to unbind\n");
        }
    }
}
