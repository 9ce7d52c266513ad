// SPDX-License-Identifier: GPL-2.0

//! The callbacks of `struct pci_driver` that the kernel crate leaves out.

use crate::bindings;
use core::{marker::PhantomData, ptr};
use kernel::{
    device::CoreInternal,
    driver::{DriverLayout, RegistrationOps},
    error::from_result,
    pci,
    prelude::*,
    types::Opaque,
};

/// A PCI driver that can be stopped and started while it stays bound.
pub(crate) trait Power: pci::Driver {
    /// The bus has failed, or the function is about to be reset: let go without its help.
    fn abandon(data: Pin<&Self::Data<'_>>);

    /// The machine is about to sleep or restart: stop in good order. No DMA may follow.
    fn suspend(data: Pin<&Self::Data<'_>>);

    /// Start again, after [`Power::abandon`] or [`Power::suspend`].
    fn resume(data: Pin<&Self::Data<'_>>) -> Result;
}

/// The kernel crate's PCI adapter, with error recovery, system sleep and shutdown.
pub(crate) struct Adapter<T>(PhantomData<T>);

// SAFETY: The layout is that of the adapter that this one wraps.
unsafe impl<T: Power> DriverLayout for Adapter<T> {
    type DriverType = bindings::pci_driver;
    type DriverData<'bound> = T::Data<'bound>;
    const DEVICE_DRIVER_OFFSET: usize = <pci::Adapter<T> as DriverLayout>::DEVICE_DRIVER_OFFSET;
}

// SAFETY: Both functions are those of the adapter that this one wraps.
unsafe impl<T: Power> RegistrationOps for Adapter<T> {
    unsafe fn register(
        driver: &Opaque<bindings::pci_driver>,
        name: &'static CStr,
        module: &'static ThisModule,
    ) -> Result {
        let raw = driver.get();
        // SAFETY: The driver is not registered yet, so nothing else uses it. The last call has
        // this function's own contract.
        unsafe {
            (*raw).shutdown = Some(Self::shutdown);
            (*raw).err_handler = const { &Self::ERROR_HANDLERS };
            (*raw).driver.pm = const { &Self::SLEEP };
            pci::Adapter::<T>::register(driver, name, module)
        }
    }

    unsafe fn unregister(driver: &Opaque<bindings::pci_driver>) {
        // SAFETY: The call has this function's own contract.
        unsafe { pci::Adapter::<T>::unregister(driver) }
    }
}

impl<T: Power> Adapter<T> {
    const ERROR_HANDLERS: bindings::pci_error_handlers = bindings::pci_error_handlers {
        error_detected: Some(Self::error_detected),
        slot_reset: Some(Self::slot_reset),
        resume: Some(Self::recovered),
        reset_prepare: Some(Self::reset_prepare),
        reset_done: Some(Self::recovered),
        ..pin_init::zeroed()
    };

    const SLEEP: bindings::dev_pm_ops = bindings::dev_pm_ops {
        suspend: Some(Self::sleep),
        freeze: Some(Self::sleep),
        poweroff: Some(Self::sleep),
        resume: Some(Self::wake),
        thaw: Some(Self::wake),
        restore: Some(Self::wake),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// `device` is bound to this driver, and stays so for `'a`.
    unsafe fn data<'a>(device: *mut bindings::device) -> Pin<&'a T::Data<'a>> {
        // SAFETY: `Device` is a transparent wrapper of `struct device`, and the wrapped adapter's
        // probe has stored a `T::Data`.
        unsafe {
            let device = &*device.cast::<kernel::device::Device<CoreInternal<'_>>>();
            device.drvdata_borrow()
        }
    }

    /// # Safety
    ///
    /// As for [`Self::data`].
    unsafe fn pci_data<'a>(device: *mut bindings::pci_dev) -> Pin<&'a T::Data<'a>> {
        // SAFETY: By this function's contract.
        unsafe { Self::data(&raw mut (*device).dev) }
    }

    extern "C" fn shutdown(device: *mut bindings::pci_dev) {
        // SAFETY: The PCI core calls this for a bound device, under the device's lock.
        T::suspend(unsafe { Self::pci_data(device) });
    }

    extern "C" fn reset_prepare(device: *mut bindings::pci_dev) {
        // SAFETY: The PCI core calls this for a bound device, under the device's lock.
        T::abandon(unsafe { Self::pci_data(device) });
    }

    extern "C" fn error_detected(
        device: *mut bindings::pci_dev,
        state: bindings::pci_channel_state_t,
    ) -> bindings::pci_ers_result_t {
        Self::reset_prepare(device);
        match state {
            bindings::pci_channel_io_perm_failure => {
                bindings::pci_ers_result_PCI_ERS_RESULT_DISCONNECT
            }
            _ => bindings::pci_ers_result_PCI_ERS_RESULT_NEED_RESET,
        }
    }

    extern "C" fn slot_reset(device: *mut bindings::pci_dev) -> bindings::pci_ers_result_t {
        // SAFETY: `device` is live, and the PCI core saves its state on enumeration.
        unsafe { bindings::pci_restore_state(device) };
        bindings::pci_ers_result_PCI_ERS_RESULT_RECOVERED
    }

    extern "C" fn recovered(device: *mut bindings::pci_dev) {
        // The core takes no answer here; the driver logs a failure itself.
        // SAFETY: The PCI core calls this for a bound device, under the device's lock.
        let _ = T::resume(unsafe { Self::pci_data(device) });
    }

    extern "C" fn sleep(device: *mut bindings::device) -> c_int {
        // SAFETY: The power core calls this for a bound device, under the device's lock.
        T::suspend(unsafe { Self::data(device) });
        0
    }

    extern "C" fn wake(device: *mut bindings::device) -> c_int {
        // SAFETY: The power core calls this for a bound device, under the device's lock.
        from_result(|| T::resume(unsafe { Self::data(device) }).map(|()| 0))
    }
}

/// Calls `report` with each device in `T`'s table that another driver holds, and that one's name.
pub(crate) fn for_each_held_by_another<T: pci::Driver>(
    own_name: &CStr,
    mut report: impl FnMut(&pci::Device, &CStr),
) {
    const ANY: c_uint = bindings::PCI_ANY_ID as c_uint;
    let mut raw = ptr::null_mut();
    loop {
        // SAFETY: `raw` is null, or holds the reference that the last call took.
        raw = unsafe { bindings::pci_get_device(ANY, ANY, raw) };
        if raw.is_null() {
            return;
        }
        // SAFETY: The reference keeps the device alive, and its lock keeps its driver bound.
        // CAST: `pci::Device` is a transparent wrapper of `struct pci_dev`.
        unsafe {
            if bindings::pci_match_id(T::ID_TABLE.as_ptr(), raw).is_null() {
                continue;
            }
            bindings::lock_device(&raw mut (*raw).dev);
            if let Some(driver) = (*raw).dev.driver.as_ref() {
                let name = CStr::from_char_ptr(driver.name);
                if name != own_name {
                    report(&*raw.cast(), name);
                }
            }
            bindings::unlock_device(&raw mut (*raw).dev);
        }
    }
}
