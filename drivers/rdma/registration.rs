// SPDX-License-Identifier: GPL-2.0

//! Showing a device to the core and its clients.

use super::{
    device::{Device, State},
    event::DeviceEvents,
    mad::Agents,
    object::status,
    provider::{self, Provider},
};
use crate::bindings;
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{device, error::to_result, prelude::*, str::CString, sync::SetOnce};

/// An `ib_device` that the core does not show to anyone.
///
/// # Invariants
///
/// `raw` came from `_ib_alloc_device`, and we own that reference. It holds a [`Device<D>`] if
/// `has_state`.
struct Allocation<D> {
    raw: NonNull<bindings::ib_device>,
    has_state: bool,
    driver: PhantomData<D>,
}

impl<D> Allocation<D> {
    fn new(state: Pin<KBox<State<D>>>) -> Result<Self> {
        // SAFETY: The size covers an `ib_device`, and `init_net` lives for ever.
        let raw =
            unsafe { bindings::_ib_alloc_device(Device::<D>::SIZE, &raw mut bindings::init_net) };
        let mut this = Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            has_state: false,
            driver: PhantomData,
        };
        // SAFETY: The allocation has the size asked for, and is zero behind the `ib_device`.
        unsafe { Device::<D>::create(raw, Ok::<_, Error>(state)) }?;
        this.has_state = true;
        Ok(this)
    }
}

impl<D> Drop for Allocation<D> {
    fn drop(&mut self) {
        if self.has_state {
            // SAFETY: The device is not registered, so no callback can reach its data.
            unsafe { Device::<D>::destroy(self.raw.as_ptr()) };
        }
        // SAFETY: We own the reference, and the device is not registered.
        unsafe { bindings::ib_dealloc_device(self.raw.as_ptr()) };
    }
}

/// A registered device.
///
/// Dropping it removes the kernel's clients, takes every process's objects and mappings away
/// without waiting for the process, and then drops the driver's data. The hardware must keep
/// working, or fail every request promptly, until that is done.
///
/// # Invariants
///
/// `device` has its state, and is registered.
pub(crate) struct Registration<D: Provider> {
    device: Allocation<D>,
    number: u32,
}

// SAFETY: Any thread may unregister a device, and `D` is `Send`.
unsafe impl<D: Provider> Send for Registration<D> {}
// SAFETY: A shared registration gives out only `&D`, and `D` is `Sync`.
unsafe impl<D: Provider> Sync for Registration<D> {}

impl<D: Provider> Registration<D> {
    /// Registers a device. Clients start to use it before this returns.
    ///
    /// Its name is `stem` and the first number from `number` on that makes a free name.
    pub(crate) fn new<I: PinInit<D, Error>>(
        module: &'static ThisModule,
        stem: &str,
        mut number: u32,
        driver: impl FnOnce(DeviceEvents) -> I,
    ) -> Result<Self> {
        // The core uses the name as a format.
        if stem.contains('%') {
            return Err(EINVAL);
        }
        let events = DeviceEvents::new()?;
        let driver = driver(events.clone());
        let state = try_pin_init!(State::<D> {
            driver <- driver,
            agents <- Agents::new(),
            events,
            files: SetOnce::new(),
        });
        let device = Allocation::new(KBox::pin_init(state, GFP_KERNEL)?)?;
        let raw = device.raw.as_ptr();
        // SAFETY: The state lives as long as `device`.
        let state = unsafe { State::<D>::of(raw) };
        let attributes = *state.driver.attributes();

        let mut ops = KBox::new(bindings::ib_device_ops::default(), GFP_KERNEL)?;
        ops.owner = module.as_ptr();
        ops.enable_driver = Some(enable::<D>);
        provider::install(&state.driver, &mut ops);
        state.files.populate(state.driver.files()?);
        state.files.as_ref().ok_or(EINVAL)?.install(&mut ops);

        let parent: &device::Device = state.driver.parent().as_ref();
        // `device::Device` is a transparent wrapper of `struct device`.
        let parent = core::ptr::from_ref(parent)
            .cast::<bindings::device>()
            .cast_mut();
        // SAFETY: Nobody else knows the device yet. The table suits its layout, and is copied; the
        // groups that it names are in the state.
        unsafe {
            (*raw).node_type = bindings::RDMA_NODE_IB_CA as u8;
            (*raw).node_guid = attributes.node_guid.to_be();
            (*raw).node_desc = state.driver.description();
            (*raw).phys_port_cnt = attributes.ports.into();
            (*raw).num_comp_vectors = attributes.completion_vectors.try_into()?;
            (*raw).local_dma_lkey = attributes.local_dma_lkey.unwrap_or(0);
            (*bindings::ib_device_dev(raw)).parent = parent;
            bindings::ib_set_device_ops(raw, &*ops);
        }
        let result = loop {
            let name = CString::try_from_fmt(fmt!("{stem}{number}"))?;
            // SAFETY: The device is complete and has never been registered. The parent stays bound
            // while the driver's data lives.
            match to_result(unsafe {
                bindings::ib_register_device(raw, name.as_char_ptr(), parent)
            }) {
                // SAFETY: The device is ours. The core names it first, and does nothing more if the
                // name is taken.
                Err(ENFILE) if unsafe { (*raw).name[0] } == 0 => {
                    number = number.checked_add(1).ok_or(ENFILE)?;
                }
                result => break result,
            }
        };
        if let Err(error) = result {
            state.events.disconnect();
            // SAFETY: `ib_wq` lives as long as the core. It may hold events that point at the device.
            unsafe { bindings::__flush_workqueue(bindings::ib_wq) };
            return Err(error);
        }

        // INVARIANT: Registered above.
        let this = Self { device, number };
        // SAFETY: The device is registered, and `drop` closes the agents before it unregisters.
        unsafe { state.agents.open(raw, attributes.ports) }?;
        Ok(this)
    }

    /// The number in the name that the device was given.
    pub(crate) fn number(&self) -> u32 {
        self.number
    }
}

impl<D: Provider> Drop for Registration<D> {
    fn drop(&mut self) {
        let raw = self.device.raw.as_ptr();
        // SAFETY: The state lives as long as `self.device`.
        let state = unsafe { State::<D>::of(raw) };
        state.agents.close();
        state.events.disconnect();
        // SAFETY: By the invariant the device is registered.
        unsafe { bindings::ib_unregister_device(raw) };
    }
}

/// Runs when the device is complete, just before clients are told of it.
///
/// # Safety
///
/// Only the core may call this, from `ib_register_device`.
unsafe extern "C" fn enable<D: Provider>(raw: *mut bindings::ib_device) -> c_int {
    // SAFETY: The device is ours.
    let state = unsafe { State::<D>::of(raw) };
    // SAFETY: Its caches are set up. If registration still fails, `new` disconnects and flushes
    // before the device is freed.
    unsafe { state.events.connect(raw) };
    // SAFETY: The device has its directory, which goes before the state does.
    status(|| unsafe { state.files.as_ref().ok_or(EINVAL)?.create(raw) })
}
