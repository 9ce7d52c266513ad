// SPDX-License-Identifier: GPL-2.0

//! Management datagrams: those for the device's own agents, and the traps that they raise.

use super::{
    ah::Path,
    device::{Driver, State},
    port,
};
use crate::bindings;
use core::ptr::{self, NonNull};
use kernel::{
    error::{from_err_ptr, to_result},
    new_mutex,
    prelude::*,
    sync::Mutex,
};

/// A management datagram, as it is on the wire.
pub(crate) type Mad = [u8; bindings::IB_MGMT_MAD_SIZE as usize];

/// Where a datagram came from.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    /// The QP that received it: 0 or 1.
    pub(crate) local_qp: u32,
    /// The QP that sent it.
    pub(crate) remote_qp: u32,
    /// The sender's LID.
    pub(crate) lid: u16,
    /// The service level.
    pub(crate) service_level: u8,
    /// The low bits of the LID that it was sent to.
    pub(crate) path_bits: u8,
    /// The index of its P_Key.
    pub(crate) pkey_index: u16,
    /// Its global route header, if it had one.
    pub(crate) grh: Option<&'a [u8; 40]>,
}

/// A datagram that the device's agents are offered.
pub(crate) struct Request<'a> {
    /// The port, from 1.
    pub(crate) port: u8,
    /// The datagram.
    pub(crate) mad: &'a Mad,
    /// Absent if the kernel itself asks.
    pub(crate) origin: Option<Origin<'a>>,
    /// Whether the M_Key must be right.
    pub(crate) check_mkey: bool,
    /// Whether the B_Key must be right.
    pub(crate) check_bkey: bool,
}

/// What became of a [`Request`].
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    /// It is for some other agent.
    Unclaimed,
    /// It has been dealt with, and gets no reply.
    Consumed,
    /// The reply has been written.
    Reply,
    /// It is a trap of this port, to be sent on to the subnet manager.
    Forward {
        /// The manager's LID.
        lid: u16,
        /// The service level that reaches it.
        service_level: u8,
    },
}

/// The device's subnet management and performance agents.
pub(crate) trait Operations: Driver {
    /// Offers them a datagram. May sleep.
    fn process_mad(&self, request: &Request<'_>, reply: &mut Mad) -> Result<Outcome>;
}

pub(super) fn install<D: Operations>(_: &D, ops: &mut bindings::ib_device_ops) {
    ops.process_mad = Some(process::<D>);
}

/// # Safety
///
/// `wc` must be the completion of a received datagram, and `grh` null or its header, during `'a`.
unsafe fn origin<'a>(wc: &bindings::ib_wc, grh: *const bindings::ib_grh) -> Origin<'a> {
    let global = wc.wc_flags as u32 & bindings::IB_WC_GRH != 0;
    Origin {
        // SAFETY: The completion names the core's own QP, which outlives the callback.
        local_qp: unsafe { (*wc.qp).qp_num },
        remote_qp: wc.src_qp,
        lid: wc.slid as u16,
        service_level: wc.sl,
        path_bits: wc.dlid_path_bits,
        pkey_index: wc.pkey_index,
        // SAFETY: The header is 40 bytes without padding.
        grh: unsafe { grh.cast::<[u8; 40]>().as_ref() }.filter(|_| global),
    }
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn process<D: Operations>(
    device: *mut bindings::ib_device,
    flags: c_int,
    port: u32,
    wc: *const bindings::ib_wc,
    grh: *const bindings::ib_grh,
    mad: *const bindings::ib_mad,
    reply: *mut bindings::ib_mad,
    _reply_size: *mut usize,
    _reply_pkey_index: *mut u16,
) -> c_int {
    // SAFETY: The device is ours. The core passes two distinct buffers of `max_mad_size` bytes,
    // zeroed when they were allocated, and the completion and header of the first or null.
    let (state, mad, reply, origin) = unsafe {
        let origin = wc.as_ref().map(|wc| origin(wc, grh));
        (
            State::<D>::of(device),
            &*mad.cast(),
            &mut *reply.cast(),
            origin,
        )
    };
    let checks = |ignore| origin.is_some() && flags as u32 & ignore == 0;
    let result = port::checked(&state.driver, port).and_then(|port| {
        let request = Request {
            port,
            mad,
            origin,
            check_mkey: checks(bindings::IB_MAD_IGNORE_MKEY),
            check_bkey: checks(bindings::IB_MAD_IGNORE_BKEY),
        };
        Ok(match state.driver.process_mad(&request, reply)? {
            Outcome::Unclaimed => 0,
            Outcome::Consumed => bindings::IB_MAD_RESULT_CONSUMED,
            Outcome::Reply => bindings::IB_MAD_RESULT_REPLY,
            Outcome::Forward { lid, service_level } => {
                let path = Path {
                    port,
                    dlid: lid,
                    service_level,
                    ..Path::default()
                };
                // A port repeats a trap until it is repressed, so a lost one needs no report.
                let _ = state.agents.send(&path, mad);
                bindings::IB_MAD_RESULT_CONSUMED
            }
        })
    });
    result.map_or(bindings::IB_MAD_RESULT_FAILURE, |outcome| {
        bindings::IB_MAD_RESULT_SUCCESS | outcome
    }) as c_int
}

/// An agent that only sends.
///
/// # Invariants
///
/// The agent is registered, and we own it.
struct Agent(NonNull<bindings::ib_mad_agent>);

// SAFETY: Any thread may use or unregister an agent.
unsafe impl Send for Agent {}

impl Agent {
    /// # Safety
    ///
    /// `device` must stay registered while the agent lives.
    unsafe fn new(device: *mut bindings::ib_device, port: u8, qp_type: u32) -> Result<Self> {
        let (none, port) = (ptr::null_mut(), port.into());
        // SAFETY: The device is registered. An agent without a registration request receives nothing.
        let agent = from_err_ptr(unsafe {
            bindings::ib_register_mad_agent(
                device,
                port,
                qp_type,
                none,
                0,
                Some(Self::sent),
                None,
                none.cast(),
                0,
            )
        })?;
        NonNull::new(agent).map(Self).ok_or(ENODEV)
    }

    fn send(&self, remote_qp: u32, path: &Path, mad: &Mad) -> Result {
        let agent = self.0.as_ptr();
        // SAFETY: The agent is registered.
        let buffer = from_err_ptr(unsafe {
            bindings::ib_create_send_mad(
                agent,
                remote_qp,
                0,
                0,
                bindings::IB_MGMT_MAD_HDR as c_int,
                bindings::IB_MGMT_MAD_DATA as c_int,
                bindings::GFP_KERNEL,
                bindings::IB_MGMT_BASE_VERSION as u8,
            )
        })?;
        // SAFETY: The buffer is ours, with room for a header and its data, until it is posted; then
        // `sent` frees it. The agent's QP and domain outlive the agent.
        unsafe {
            (*buffer).mad.cast::<Mad>().write(*mad);
            let sleepable = bindings::RDMA_CREATE_AH_SLEEPABLE;
            let ah = bindings::rdma_create_ah((*(*agent).qp).pd, &mut path.to_raw(), sleepable);
            from_err_ptr(ah)
                .and_then(|ah| {
                    (*buffer).ah = ah;
                    to_result(bindings::ib_post_send_mad(buffer, ptr::null_mut()))
                })
                .inspect_err(|_| Self::free(buffer))
        }
    }

    /// # Safety
    ///
    /// Only the core may call this, for a datagram that [`Self::send`] posted.
    unsafe extern "C" fn sent(_: *mut bindings::ib_mad_agent, wc: *mut bindings::ib_mad_send_wc) {
        // SAFETY: The core has finished with the buffer, and calls us from a work item.
        unsafe { Self::free((*wc).send_buf) };
    }

    /// # Safety
    ///
    /// The caller must own `buffer` and its address handle, if it has one, and be able to sleep.
    unsafe fn free(buffer: *mut bindings::ib_mad_send_buf) {
        // SAFETY: The handle goes first, as freeing the buffer may let the agent and its domain go.
        unsafe {
            if !(*buffer).ah.is_null() {
                let sleepable = bindings::RDMA_DESTROY_AH_SLEEPABLE;
                bindings::rdma_destroy_ah_user((*buffer).ah, sleepable, ptr::null_mut());
            }
            bindings::ib_free_send_mad(buffer);
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // SAFETY: We own the agent. This waits for the datagrams that it has posted.
        unsafe { bindings::ib_unregister_mad_agent(self.0.as_ptr()) };
    }
}

/// The agents through which traps are sent: for each port, one on QP0 and one on QP1.
#[pin_data]
pub(super) struct Agents {
    #[pin]
    ports: Mutex<KVec<[Agent; 2]>>,
}

impl Agents {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            ports <- new_mutex!(KVec::new()),
        })
    }

    /// # Safety
    ///
    /// `device` must stay registered until [`Self::close`].
    pub(super) unsafe fn open(&self, device: *mut bindings::ib_device, ports: u8) -> Result {
        let mut agents = KVec::new();
        for port in 1..=ports {
            // SAFETY: Passed on to the caller.
            let agent = |qp_type| unsafe { Agent::new(device, port, qp_type) };
            let pair = [agent(bindings::IB_QPT_SMI)?, agent(bindings::IB_QPT_GSI)?];
            agents.push(pair, GFP_KERNEL)?;
        }
        *self.ports.lock() = agents;
        Ok(())
    }

    pub(super) fn close(&self) {
        // Unregistering flushes the work that calls `send`, so the lock must be free by then.
        let agents = core::mem::take(&mut *self.ports.lock());
        drop(agents);
    }

    fn send(&self, path: &Path, mad: &Mad) -> Result {
        let ports = self.ports.lock();
        let index = usize::from(path.port).wrapping_sub(1);
        let [subnet, general] = ports.get(index).ok_or(ENODEV)?;
        let [_version, class, ..] = *mad;
        match class.into() {
            bindings::IB_MGMT_CLASS_SUBN_LID_ROUTED => subnet.send(0, path, mad),
            _ => general.send(1, path, mad),
        }
    }
}
