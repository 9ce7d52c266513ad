// SPDX-License-Identifier: GPL-2.0

//! A QEMU plugin that counts a driver's instructions, fences, MMIO accesses and bytes of code.
//!
//! The guest says where the driver lies, and where each sample begins and ends, with a special
//! no-op. The arguments are `output=FILE`, which gets a line of JSON for each sample, and
//! `profile=TEXT`. It needs `-icount`, under which one thread runs all of a guest's CPUs.

mod meter;
mod owners;
mod qemu;
mod sample;

use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_uint, CStr};
use std::fs::File;
use std::ptr::null_mut;
use std::slice;
use std::sync::OnceLock;

use meter::{Meter, Settings, MARK};
use owners::Zone;
use qemu::*;
use sample::Instruction;

static PLUGIN: OnceLock<(Id, Settings)> = OnceLock::new();

thread_local! {
    static METER: RefCell<Meter> = RefCell::default();
}

fn plugin() -> &'static (Id, Settings) {
    PLUGIN.get().expect("callbacks come after the installation")
}

#[no_mangle]
#[allow(non_upper_case_globals)]
static qemu_plugin_version: c_int = VERSION;

fn settings_from(arguments: impl Iterator<Item = String>) -> Result<Settings, String> {
    let (mut output, mut profile) = (Err("output=FILE is missing".to_owned()), None);
    for argument in arguments {
        match argument.split_once('=') {
            Some(("output", path)) => {
                output = File::create(path).map_err(|error| format!("{path}: {error}"));
            }
            Some(("profile", text)) => profile = Some(text.to_owned()),
            _ => return Err(format!("unknown argument {argument}")),
        }
    }
    Ok(Settings {
        output: output?,
        profile,
    })
}

#[no_mangle]
unsafe extern "C" fn qemu_plugin_install(
    id: Id,
    _info: Opaque,
    count: c_int,
    arguments: *const *const c_char,
) -> c_int {
    let arguments = match count {
        0 => &[],
        // SAFETY: QEMU passes that many strings.
        _ => unsafe { slice::from_raw_parts(arguments, count as usize) },
    };
    // SAFETY: See above.
    let text = |&raw| {
        unsafe { CStr::from_ptr(raw) }
            .to_string_lossy()
            .into_owned()
    };
    match settings_from(arguments.iter().map(text)) {
        Ok(settings) => {
            PLUGIN.get_or_init(|| (id, settings));
            subscribe(null_mut());
            0
        }
        Err(error) => {
            eprintln!("meter: {error}");
            1
        }
    }
}

extern "C" fn subscribe(_: Opaque) {
    let id = plugin().0;
    // SAFETY: The id is ours, and the callbacks take no data.
    unsafe {
        qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation, null_mut());
        qemu_plugin_register_vcpu_discon_cb(id, INTERRUPTS_AND_EXCEPTIONS, on_jump, null_mut());
    }
}

extern "C" fn on_translation(block: Opaque, _: Opaque) {
    let is_attached = METER.with_borrow(|meter| meter.is_attached);
    // SAFETY: The block and its instructions are valid during this call. What the callbacks get
    // as data is static or leaked.
    unsafe {
        if is_attached {
            let zone: &'static Zone =
                match METER.with_borrow(|meter| meter.zone_of(qemu_plugin_tb_vaddr(block))) {
                    Zone::Driver => &Zone::Driver,
                    Zone::Foreign => &Zone::Foreign,
                    Zone::Neutral => &Zone::Neutral,
                };
            let data = (&raw const *zone).cast_mut().cast();
            qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, READS_REGISTERS, data);
        }
        for index in 0..qemu_plugin_tb_n_insns(block) {
            let raw = qemu_plugin_tb_get_insn(block, index);
            let mut bytes = [0; 15];
            let size = qemu_plugin_insn_data(raw, bytes.as_mut_ptr(), bytes.len());
            if &bytes[..size] == MARK {
                qemu_plugin_register_vcpu_insn_exec_cb(raw, on_mark, READS_REGISTERS, null_mut());
            } else if is_attached {
                let text = plugin().1.profile.as_ref().map(|_| disassemble(raw));
                let address = qemu_plugin_insn_vaddr(raw);
                let instruction =
                    Instruction::new(address, &bytes[..size], text.unwrap_or_default());
                let data = Box::into_raw(Box::new(instruction)).cast();
                qemu_plugin_register_vcpu_insn_exec_cb(raw, on_instruction, NO_REGISTERS, data);
                qemu_plugin_register_vcpu_mem_cb(
                    raw,
                    on_access,
                    NO_REGISTERS,
                    LOADS_AND_STORES,
                    data,
                );
            }
        }
    }
}

extern "C" fn on_mark(_cpu: c_uint, _: Opaque) {
    let (id, settings) = plugin();
    if METER.with_borrow_mut(|meter| meter.obey(settings)) {
        // SAFETY: The id is ours. QEMU drops all translations, and then calls `subscribe`.
        unsafe { qemu_plugin_reset(*id, subscribe, null_mut()) };
    }
}

extern "C" fn on_jump(_cpu: c_uint, _kind: c_int, _from: u64, _to: u64, _: Opaque) {
    METER.with_borrow_mut(Meter::on_interrupt);
}

extern "C" fn on_block(_cpu: c_uint, zone: Opaque) {
    // SAFETY: `on_translation` passed a static `Zone`.
    let zone = unsafe { *zone.cast() };
    METER.with_borrow_mut(|meter| meter.on_block(zone));
}

extern "C" fn on_instruction(_cpu: c_uint, instruction: Opaque) {
    // SAFETY: `on_translation` leaked an `Instruction`, on this thread.
    let instruction = unsafe { &*instruction.cast() };
    METER.with_borrow_mut(|meter| meter.on_instruction(instruction));
}

extern "C" fn on_access(_cpu: c_uint, access: u32, address: u64, _: Opaque) {
    // SAFETY: These describe the access that this callback is for.
    let describe = || unsafe {
        let place = qemu_plugin_get_hwaddr(access, address);
        (
            !place.is_null() && qemu_plugin_hwaddr_is_io(place),
            qemu_plugin_mem_is_store(access),
        )
    };
    METER.with_borrow_mut(|meter| meter.on_access(address, describe));
}
