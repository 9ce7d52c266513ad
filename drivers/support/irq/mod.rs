// SPDX-License-Identifier: GPL-2.0

//! Interrupts of a [`Function`], which can be set up again while it stays bound.

mod directory;

pub(crate) use directory::{Directory, Entry};

use super::pci::Function;
use crate::bindings;
use core::ptr;
use kernel::{error::to_result, prelude::*, str::CString, sync::Arc, types::NotThreadSafe};

/// The number of an interrupt, in the upper half of a word.
#[derive(Clone, Copy)]
pub(crate) struct Number(u64);

impl Number {
    fn get(self) -> u32 {
        (self.0 >> u32::BITS) as u32
    }

    /// Waits for its handlers that are running now.
    fn synchronize(self) {
        // SAFETY: The function takes any number, and has no preconditions but that it may sleep.
        unsafe { bindings::synchronize_irq(self.get()) };
    }
}

/// Shows that the code runs in a handler of an interrupt.
#[derive(Clone, Copy)]
pub(crate) struct Serving<'a> {
    interrupt: &'a Number,
    _handler: NotThreadSafe,
}

impl Serving<'_> {
    #[inline(always)]
    fn interrupt(self) -> Number {
        *self.interrupt
    }
}

/// Serves an interrupt.
pub(crate) trait Handler: Send + Sync + 'static {
    /// Runs in interrupt context, never beside itself, and tells whether there was work.
    fn handle(&self, serving: Serving<'_>) -> bool;
}

/// How a function signals its interrupts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Signal {
    MsiX,
    Intx,
}

/// The interrupt vectors of a function.
pub(crate) struct Vectors {
    function: Function,
    signal: Signal,
    count: u32,
}

impl Vectors {
    /// Allocates at least one vector, and `most` at the most.
    pub(crate) fn allocate(function: &Function, signal: Signal, most: u32) -> Result<Arc<Self>> {
        let flags = match signal {
            Signal::MsiX => bindings::PCI_IRQ_MSIX,
            Signal::Intx => bindings::PCI_IRQ_INTX,
        };
        // SAFETY: The device is bound while `function` lives.
        let count = unsafe { bindings::pci_alloc_irq_vectors(function.raw(), 1, most, flags) };
        to_result(count)?;
        let vectors = Self {
            function: function.clone(),
            signal,
            count: count.unsigned_abs(),
        };
        Ok(Arc::new(vectors, GFP_KERNEL)?)
    }

    pub(crate) fn count(&self) -> u32 {
        self.count
    }

    /// Has `handler` serve vector `index`.
    pub(crate) fn request<H: Handler>(
        self: &Arc<Self>,
        index: u32,
        name: CString,
        handler: H,
    ) -> Result<Line<H>> {
        // SAFETY: The device is bound, and the function checks `index`.
        let number = unsafe { bindings::pci_irq_vector(self.function.raw(), index) };
        to_result(number)?;
        let interrupt = Number(u64::from(number.unsigned_abs()) << u32::BITS);
        let flags = match self.signal {
            Signal::MsiX => 0,
            Signal::Intx => bindings::IRQF_SHARED as c_ulong,
        };
        let cookie = Cookie {
            handler,
            interrupt,
            name,
        };
        let cookie = KBox::pin(cookie, GFP_KERNEL)?;
        // SAFETY: The cookie and the name in it live until `Line` has freed the interrupt.
        to_result(unsafe {
            bindings::request_irq(
                interrupt.get(),
                Some(Cookie::<H>::serve),
                flags,
                cookie.name.as_char_ptr(),
                cookie.as_raw(),
            )
        })?;
        Ok(Line {
            cookie,
            _vectors: self.clone(),
        })
    }
}

impl Drop for Vectors {
    fn drop(&mut self) {
        // SAFETY: The device is bound, and no `Line` is left, since each holds the vectors.
        unsafe { bindings::pci_free_irq_vectors(self.function.raw()) }
    }
}

struct Cookie<H> {
    handler: H,
    interrupt: Number,
    name: CString,
}

impl<H: Handler> Cookie<H> {
    fn as_raw(&self) -> *mut c_void {
        ptr::from_ref(self).cast_mut().cast()
    }

    /// # Safety
    ///
    /// `cookie` points to a live `Self`, whose interrupt is being served.
    unsafe extern "C" fn serve(_number: c_int, cookie: *mut c_void) -> bindings::irqreturn_t {
        // SAFETY: By this function's contract.
        let this = unsafe { &*cookie.cast::<Self>() };
        let serving = Serving {
            interrupt: &this.interrupt,
            _handler: NotThreadSafe,
        };
        match this.handler.handle(serving) {
            true => bindings::irqreturn::IRQ_HANDLED,
            false => bindings::irqreturn::IRQ_NONE,
        }
    }
}

/// A requested interrupt. Dropping it waits for its handler.
pub(crate) struct Line<H: Handler> {
    cookie: Pin<KBox<Cookie<H>>>,
    _vectors: Arc<Vectors>,
}

impl<H: Handler> Line<H> {
    pub(crate) fn handler(&self) -> &H {
        &self.cookie.handler
    }

    pub(crate) fn interrupt(&self) -> Number {
        self.cookie.interrupt
    }
}

impl<H: Handler> Drop for Line<H> {
    fn drop(&mut self) {
        // SAFETY: The interrupt was requested with this cookie.
        unsafe { bindings::free_irq(self.interrupt().get(), self.cookie.as_raw()) };
    }
}
