// SPDX-License-Identifier: GPL-2.0

//! Delayed work that stops for good when its owner goes, which the kernel crate's cannot.

use crate::bindings;
use kernel::{
    prelude::*,
    sync::{Arc, LockClassKey, SetOnce},
    time::{msecs_to_jiffies, Delta, Jiffies},
    types::Opaque,
};

pub(super) fn jiffies(delay: Delta) -> Jiffies {
    msecs_to_jiffies(u32::try_from(delay.as_millis_ceil().max(0)).unwrap_or(u32::MAX))
}

/// What a [`Worker`] does.
pub(crate) trait Job: Send + Sync {
    /// Runs in process context, never beside itself, and may sleep for long.
    fn run(&self);
}

/// Asks a [`Worker`] to run. It does nothing before the worker starts and after it is gone.
///
/// # Invariants
///
/// `work` is disabled, and so neither pending nor running, unless a [`Worker`] holds the alarm.
#[pin_data]
pub(crate) struct Alarm {
    #[pin]
    work: Opaque<bindings::delayed_work>,
    #[pin]
    job: kernel::sync::Mutex<Option<Arc<dyn Job>>>,
    taken: SetOnce<()>,
}

// SAFETY: A `struct delayed_work` belongs to no thread, and the other fields are `Send`.
unsafe impl Send for Alarm {}
// SAFETY: The workqueue functions may be called at once, and the other fields are `Sync`.
unsafe impl Sync for Alarm {}

impl Alarm {
    /// `name` and `class` are lockdep's. Each kind of job needs its own, since one may wait for
    /// another.
    pub(crate) fn new(name: &'static CStr, class: Pin<&'static LockClassKey>) -> Result<Arc<Self>> {
        let (name, class) = (name.as_char_ptr(), class.as_ptr());
        Arc::pin_init(
            pin_init!(Self {
                // INVARIANT: The work starts disabled.
                // SAFETY: `slot` is valid for writes, and stays pinned. The name and the class are
                // static.
                work <- Opaque::ffi_init(|slot| unsafe {
                    bindings::init_delayed_work(slot, Some(Self::run), name, class);
                    bindings::disable_delayed_work(slot);
                }),
                job <- kernel::new_mutex!(None),
                taken: SetOnce::new(),
            }),
            GFP_KERNEL,
        )
    }

    /// Runs the job at once, even if it was due later. Works in any context.
    pub(crate) fn ring(&self) {
        // SAFETY: `work` is initialised, and by the invariant it runs only while `self` lives.
        unsafe { bindings::mod_delayed_work_on(Self::ANY_CPU, Self::queue(), self.work.get(), 0) };
    }

    /// Runs the job after `delay`, unless it is already due.
    pub(crate) fn set(&self, delay: Delta) {
        let delay = jiffies(delay);
        // SAFETY: `work` is initialised, and by the invariant it runs only while `self` lives.
        unsafe {
            bindings::queue_delayed_work_on(Self::ANY_CPU, Self::queue(), self.work.get(), delay)
        };
    }

    const ANY_CPU: c_int = bindings::wq_misc_consts_WORK_CPU_UNBOUND as c_int;

    fn queue() -> *mut bindings::workqueue_struct {
        // SAFETY: The pointer is set once, at boot.
        unsafe { bindings::system_dfl_wq }
    }

    /// # Safety
    ///
    /// `work` is that of a live [`Alarm`].
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: By the function's contract, `work` lies in the `work` field of a live `Self`.
        let this = unsafe {
            let delayed = kernel::container_of!(work, bindings::delayed_work, work);
            &*kernel::container_of!(Opaque::cast_from(delayed), Self, work)
        };
        let job = this.job.lock().clone();
        if let Some(job) = job {
            job.run();
        }
    }
}

/// Runs a job whenever its [`Alarm`] says so. Dropping it waits for a running job.
pub(crate) struct Worker(Arc<Alarm>);

impl Worker {
    /// Fails if the alarm has had a worker before.
    pub(crate) fn start(alarm: Arc<Alarm>, job: Arc<dyn Job>) -> Result<Self> {
        if !alarm.taken.populate(()) {
            return Err(EBUSY);
        }
        *alarm.job.lock() = Some(job);
        // INVARIANT: The new worker holds the alarm.
        // SAFETY: `work` is initialised, and was disabled once.
        unsafe { bindings::enable_delayed_work(alarm.work.get()) };
        Ok(Self(alarm))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // INVARIANT: The work is disabled before the worker lets go of the alarm.
        // SAFETY: `work` is initialised.
        unsafe { bindings::disable_delayed_work_sync(self.0.work.get()) };
        let job = self.0.job.lock().take();
        drop(job);
    }
}
