// SPDX-License-Identifier: GPL-2.0

//! Tracepoints, which `trace.h` defines.

use kernel::device::Device;

tracepoints! {
    /// The firmware has answered a command.
    fn command(device: &Device, opcode: u16, opcode_modifier: u8, modifier: u32, status: u8)
        = rthca_command;

    /// An event queue has delivered an entry.
    fn event(device: &Device, queue: u32, kind: u8, subtype: u8, number: u32) = rthca_event;

    /// A kernel consumer has polled a completion with an error.
    fn error_completion(qpn: u32, cqn: u32, is_send: bool, syndrome: u8, vendor_syndrome: u8)
        = rthca_error_completion;
}
