// SPDX-License-Identifier: GPL-2.0

//! The part of QEMU's plugin interface that the meter uses. Debian does not ship its header.

use std::ffi::{c_char, c_int, c_uint, c_void, CStr};
use std::{ptr, slice};

/// The version of `qemu-plugin.h` that this follows. A QEMU with another refuses the plugin.
pub const VERSION: c_int = 7;

pub type Id = u64;
pub type Opaque = *mut c_void;

pub const NO_REGISTERS: c_int = 0;
pub const READS_REGISTERS: c_int = 1;
pub const LOADS_AND_STORES: c_int = 3;
pub const INTERRUPTS_AND_EXCEPTIONS: c_int = 3;

/// GLib's `GArray` and `GByteArray`.
#[repr(C)]
struct Array<T> {
    data: *const T,
    length: c_uint,
}

#[repr(C)]
struct RegisterDescriptor {
    handle: Opaque,
    name: *const c_char,
    feature: *const c_char,
    is_read_only: bool,
}

type OnExecution = extern "C" fn(cpu: c_uint, data: Opaque);
type OnAccess = extern "C" fn(cpu: c_uint, access: u32, address: u64, data: Opaque);
type OnJump = extern "C" fn(cpu: c_uint, kind: c_int, from: u64, to: u64, data: Opaque);
type OnTranslation = extern "C" fn(block: Opaque, data: Opaque);

extern "C" {
    pub fn qemu_plugin_reset(id: Id, done: extern "C" fn(Opaque), data: Opaque);
    pub fn qemu_plugin_register_vcpu_tb_trans_cb(id: Id, call: OnTranslation, data: Opaque);
    pub fn qemu_plugin_register_vcpu_discon_cb(id: Id, kinds: c_int, call: OnJump, data: Opaque);
    pub fn qemu_plugin_register_vcpu_tb_exec_cb(
        block: Opaque,
        call: OnExecution,
        flags: c_int,
        data: Opaque,
    );
    pub fn qemu_plugin_register_vcpu_insn_exec_cb(
        instruction: Opaque,
        call: OnExecution,
        flags: c_int,
        data: Opaque,
    );
    pub fn qemu_plugin_register_vcpu_mem_cb(
        instruction: Opaque,
        call: OnAccess,
        flags: c_int,
        kinds: c_int,
        data: Opaque,
    );
    pub fn qemu_plugin_tb_vaddr(block: Opaque) -> u64;
    pub fn qemu_plugin_tb_n_insns(block: Opaque) -> usize;
    pub fn qemu_plugin_tb_get_insn(block: Opaque, index: usize) -> Opaque;
    pub fn qemu_plugin_insn_vaddr(instruction: Opaque) -> u64;
    pub fn qemu_plugin_insn_data(instruction: Opaque, bytes: *mut u8, room: usize) -> usize;
    pub fn qemu_plugin_mem_is_store(access: u32) -> bool;
    pub fn qemu_plugin_get_hwaddr(access: u32, address: u64) -> Opaque;
    pub fn qemu_plugin_hwaddr_is_io(place: Opaque) -> bool;

    fn qemu_plugin_insn_disas(instruction: Opaque) -> *mut c_char;
    fn qemu_plugin_get_registers() -> *const Array<RegisterDescriptor>;
    fn qemu_plugin_read_register(handle: Opaque, bytes: *mut Array<u8>) -> bool;
    fn qemu_plugin_read_memory_vaddr(address: u64, bytes: *mut Array<u8>, length: usize) -> bool;
    fn g_byte_array_new() -> *mut Array<u8>;
    fn g_free(memory: Opaque);
}

/// The text of an instruction.
///
/// # Safety
///
/// `instruction` must belong to the block that is being translated.
pub unsafe fn disassemble(instruction: Opaque) -> String {
    // SAFETY: QEMU returns a string from GLib's allocator, which is ours to free.
    unsafe {
        let raw = qemu_plugin_insn_disas(instruction);
        let text = CStr::from_ptr(raw).to_string_lossy().into_owned();
        g_free(raw.cast());
        text
    }
}

#[derive(Clone, Copy)]
pub enum Register {
    StackPointer,
    FirstArgument,
    SecondArgument,
    ThirdArgument,
}

const REGISTER_NAMES: [&CStr; 4] = [c"rsp", c"rdi", c"rsi", c"rdx"];

/// Reads the state of the CPU whose callback is running. QEMU aborts if there is none.
pub struct Cpu {
    handles: [Opaque; 4],
    buffer: *mut Array<u8>,
}

impl Cpu {
    pub fn new() -> Self {
        // SAFETY: QEMU returns an array of descriptors with names, and we never free it.
        let registers = unsafe {
            let array = &*qemu_plugin_get_registers();
            slice::from_raw_parts(array.data, array.length as usize)
        };
        let handles = REGISTER_NAMES.map(|name| {
            // SAFETY: See above.
            let found = registers
                .iter()
                .find(|one| unsafe { CStr::from_ptr(one.name) } == name);
            found.map_or(ptr::null_mut(), |register| register.handle)
        });
        assert!(
            !handles.contains(&ptr::null_mut()),
            "the guest is no x86-64"
        );
        // SAFETY: It has no requirements.
        let buffer = unsafe { g_byte_array_new() };
        Self { handles, buffer }
    }

    fn read(&mut self, fill: impl FnOnce(*mut Array<u8>) -> bool) -> &[u8] {
        // SAFETY: The buffer is ours alone, and an array that has been filled has data.
        unsafe {
            (*self.buffer).length = 0;
            assert!(fill(self.buffer), "cannot read the guest's state");
            slice::from_raw_parts((*self.buffer).data, (*self.buffer).length as usize)
        }
    }

    pub fn register(&mut self, register: Register) -> u64 {
        let handle = self.handles[register as usize];
        // SAFETY: The handle is QEMU's, and the buffer GLib's.
        let bytes = self.read(|buffer| unsafe { qemu_plugin_read_register(handle, buffer) });
        u64::from_le_bytes(bytes.try_into().expect("registers have 64 bits"))
    }

    pub fn memory(&mut self, address: u64, length: usize) -> &[u8] {
        // SAFETY: The buffer is GLib's, and QEMU checks the address.
        self.read(|buffer| unsafe { qemu_plugin_read_memory_vaddr(address, buffer, length) })
    }
}
