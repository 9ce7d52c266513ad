// SPDX-License-Identifier: GPL-2.0

//! Serves virtual HCAs to QEMU, for all the guests of one fabric.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::Arc;
use std::{panic, thread};

use anyhow::Context;
use clap::Parser;
use vhca::options::CardOptions;
use vhca::server::CardServer;
use vhca::world::{SharedWorld, World};

/// Serves virtual InfiniBand adapters to QEMU over vfio-user.
///
/// Prints "ready" once its sockets listen, and runs until its standard input ends. The exit status
/// is 1 if a driver broke a rule of the hardware.
#[derive(Parser)]
struct Arguments {
    /// The folder for the sockets card-NODE-INDEX.sock and control-NODE.sock
    #[arg(long)]
    dir: PathBuf,

    /// Adds a card to a guest
    #[arg(
        long = "card",
        value_name = "NODE:MODEL[,KEY=VALUE...]",
        required = true
    )]
    cards: Vec<CardOptions>,

    /// The length of the chain of switches. The guests are dealt out along it
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=16))]
    switches: u8,
}

fn start(arguments: &Arguments) -> anyhow::Result<Arc<SharedWorld>> {
    let world = World::new(&arguments.cards, arguments.switches.into())?;
    let places: Vec<_> = world.cards.iter().map(|card| card.place).collect();
    let world = Arc::new(SharedWorld::new(world));

    for (card, place) in places.iter().enumerate() {
        let path = arguments.dir.join(format!("card-{place}.sock"));
        let server = CardServer::bind(&path, world.clone(), card)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        thread::spawn(|| server.serve());
    }
    for node in places
        .iter()
        .map(|place| place.node)
        .collect::<BTreeSet<_>>()
    {
        let path = arguments.dir.join(format!("control-{node}.sock"));
        let listener = UnixListener::bind(&path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        let world = world.clone();
        thread::spawn(move || vhca::control::serve(&listener, &world, node));
    }
    let clock = world.clone();
    thread::spawn(move || clock.keep_time());
    Ok(world)
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("VHCA_LOG", "warn,vhca=info"))
        .format(|out, record| writeln!(out, "vhca: {}", record.args()))
        .init();
    // With one thread gone, a guest would hang instead of failing.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));

    let world = match start(&Arguments::parse()) {
        Ok(world) => world,
        Err(error) => {
            log::error!("{error:#}");
            return ExitCode::from(2);
        }
    };
    println!("ready");
    if let Err(error) = io::copy(&mut io::stdin(), &mut io::sink()) {
        log::error!("standard input: {error}");
    }
    ExitCode::from(u8::from(!world.update(|world| world.complaints.finish())))
}
