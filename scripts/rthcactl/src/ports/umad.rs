// SPDX-License-Identifier: GPL-2.0

//! This machine's InfiniBand ports, through rdma-core's libibumad.
//!
//! The library is loaded when it is needed, so that planning a profile works without it.

use super::smp::Transport;
use anyhow::{bail, Context, Result};
use clap::Args;
use hw::common::subnet::{class, Datagram, PERMISSIVE_LID};
use libloading::Library;
use std::{
    ffi::{c_char, c_int, c_long, c_uint, CStr},
    io, ptr,
};
use zerocopy::{FromBytes, FromZeros};

const MAX_DEVICES: usize = 128;
const MAX_PORTS: u8 = 9;
const RETRIES: c_int = 2;

/// A device's name, ending in a NUL.
type Name = [u8; 20];

/// `umad_port_t`.
#[derive(FromBytes)]
#[repr(C)]
struct PortRecord {
    _device: Name,
    _numbers: [c_uint; 9],
    _gid: [u64; 2],
    _pkey_count: c_uint,
    _pkeys: usize,
    link_layer: Name,
}

/// Room for `struct ib_user_mad` and a datagram behind it.
type Buffer = [u64; 64];

macro_rules! library {
    ($(fn $name:ident($($argument:ty),*) -> $result:ty;)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
            _library: Library,
        }

        impl Functions {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: The signatures are those of <infiniband/umad.h> for this soname, and
                // the pointers go no further than the structure that keeps the library loaded.
                unsafe {
                    let library = Library::new("libibumad.so.3")?;
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        _library: library,
                    })
                }
            }
        }
    };
}

library! {
    fn umad_init() -> c_int;
    fn umad_get_cas_names(*mut Name, c_int) -> c_int;
    fn umad_get_port(*const c_char, c_int, *mut PortRecord) -> c_int;
    fn umad_release_port(*mut PortRecord) -> c_int;
    fn umad_open_port(*const c_char, c_int) -> c_int;
    fn umad_close_port(c_int) -> c_int;
    fn umad_register(c_int, c_int, c_int, u8, *mut c_long) -> c_int;
    fn umad_get_mad(*mut Buffer) -> *mut Datagram;
    fn umad_set_addr(*mut Buffer, c_int, c_int, c_int, c_int) -> c_int;
    fn umad_send(c_int, c_int, *mut Buffer, c_int, c_int, c_int) -> c_int;
    fn umad_recv(c_int, *mut Buffer, *mut c_int, c_int) -> c_int;
    fn umad_status(*mut Buffer) -> c_int;
}

/// The library returns a negated error number.
fn checked(result: c_int) -> io::Result<c_int> {
    match result {
        0.. => Ok(result),
        _ => Err(io::Error::from_raw_os_error(-result)),
    }
}

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// Reach the fabric through this RDMA device only [default: all]
    #[arg(short = 'C', long)]
    device: Option<String>,
    /// Reach the fabric through this port only [default: all]
    #[arg(short = 'P', long, value_parser = clap::value_parser!(u8).range(1..))]
    port: Option<u8>,
    /// How long to wait for each answer. A request is sent three times
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..))]
    timeout: u16,
}

#[derive(Clone, Copy)]
struct OpenPort {
    descriptor: c_int,
    agent: c_int,
}

pub struct Umad {
    functions: Functions,
    /// Each port's name, and the port or the number of the error that kept it closed.
    ports: Vec<(String, Result<OpenPort, c_int>)>,
    timeout: c_int,
}

impl Umad {
    /// Opens the chosen ports. One that cannot be opened fails each request.
    pub fn open(arguments: &Arguments) -> Result<Self> {
        let functions = Functions::load().context("rdma-core's libibumad is needed")?;
        let mut this = Self {
            functions,
            ports: Vec::new(),
            timeout: arguments.timeout.into(),
        };
        for name in this.devices() {
            let device = CStr::from_bytes_until_nul(&name)?;
            let text = device.to_string_lossy();
            for number in 1..=MAX_PORTS {
                let chosen = arguments
                    .device
                    .as_ref()
                    .is_none_or(|device| *device == text)
                    && arguments.port.is_none_or(|port| port == number);
                if chosen && this.is_infiniband(device, number) {
                    let port = this.open_port(device, number);
                    this.ports.push((format!("{text} port {number}"), port));
                }
            }
        }
        match (&arguments.device, arguments.port) {
            _ if !this.ports.is_empty() => Ok(this),
            (None, None) => bail!("this machine has no InfiniBand port"),
            _ => bail!("no InfiniBand port matches --device and --port; ibstat lists them"),
        }
    }

    fn devices(&self) -> Vec<Name> {
        let mut names = vec![Name::default(); MAX_DEVICES];
        // SAFETY: The library fills in no more names than it is told there is room for.
        let count = unsafe {
            (self.functions.umad_init)();
            (self.functions.umad_get_cas_names)(names.as_mut_ptr(), MAX_DEVICES as c_int)
        };
        names.truncate(count.try_into().unwrap_or(0));
        names.sort();
        names
    }

    fn is_infiniband(&self, device: &CStr, number: u8) -> bool {
        let mut record = PortRecord::new_zeroed();
        // SAFETY: The record has the library's layout, and is released only if it was filled in.
        let exists = unsafe {
            (self.functions.umad_get_port)(device.as_ptr(), number.into(), &mut record) == 0
                && (self.functions.umad_release_port)(&mut record) == 0
        };
        exists
            && [&b"InfiniBand\0"[..], b"IB\0"]
                .iter()
                .any(|name| record.link_layer.starts_with(name))
    }

    fn open_port(&self, device: &CStr, number: u8) -> Result<OpenPort, c_int> {
        let library = &self.functions;
        // SAFETY: The name ends in a NUL, and a null mask asks for answers only.
        unsafe {
            let descriptor = (library.umad_open_port)(device.as_ptr(), number.into());
            if descriptor < 0 {
                return Err(-descriptor);
            }
            let agent = (library.umad_register)(
                descriptor,
                class::SUBNET_DIRECTED.into(),
                1,
                0,
                ptr::null_mut(),
            );
            if agent < 0 {
                (library.umad_close_port)(descriptor);
                return Err(-agent);
            }
            Ok(OpenPort { descriptor, agent })
        }
    }

    fn send(&self, port: &OpenPort, request: &Datagram) -> io::Result<()> {
        let (library, mut buffer) = (&self.functions, Buffer::new_zeroed());
        let length = Datagram::SIZE as c_int;
        // SAFETY: The buffer holds the library's header of at most 64 bytes, and the datagram.
        checked(unsafe {
            (library.umad_get_mad)(&mut buffer).write_unaligned(*request);
            (library.umad_set_addr)(&mut buffer, PERMISSIVE_LID.into(), 0, 0, 0);
            (library.umad_send)(
                port.descriptor,
                port.agent,
                &mut buffer,
                length,
                self.timeout,
                RETRIES,
            )
        })?;
        Ok(())
    }

    /// A request that got no answer comes back itself, marked as failed.
    fn receive(&self, port: &OpenPort) -> io::Result<(Datagram, bool)> {
        let (library, mut buffer) = (&self.functions, Buffer::new_zeroed());
        let mut length = Datagram::SIZE as c_int;
        let longer_than_the_kernel = self.timeout * (RETRIES + 2) + 1000;
        // SAFETY: As in `send`. Any bytes make a datagram.
        unsafe {
            checked((library.umad_recv)(
                port.descriptor,
                &mut buffer,
                &mut length,
                longer_than_the_kernel,
            ))?;
            let datagram = (library.umad_get_mad)(&mut buffer).read_unaligned();
            Ok((datagram, (library.umad_status)(&mut buffer) == 0))
        }
    }
}

impl Transport for Umad {
    fn origins(&self) -> Vec<String> {
        self.ports.iter().map(|(name, _)| name.clone()).collect()
    }

    fn exchange(&mut self, origin: usize, request: &Datagram) -> io::Result<Option<Datagram>> {
        let port = &self.ports[origin].1.map_err(|number| {
            let cause = io::Error::from_raw_os_error(number);
            io::Error::other(format!("{cause}; it takes root, and the ib_umad module"))
        })?;
        self.send(port, request)?;
        loop {
            match self.receive(port) {
                Ok((reply, answered)) if reply.transaction() == request.transaction() => {
                    return Ok(answered.then_some(reply))
                }
                Ok(_) => {}
                // The library reports a signal as EIO, but leaves errno as it was.
                Err(_) if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }
}

impl Drop for Umad {
    fn drop(&mut self) {
        for port in self.ports.iter().flat_map(|(_, port)| port) {
            // SAFETY: The descriptor is open, and is not used again.
            unsafe { (self.functions.umad_close_port)(port.descriptor) };
        }
    }
}
