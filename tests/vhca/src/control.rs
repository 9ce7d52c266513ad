// SPDX-License-Identifier: GPL-2.0

//! What `vhcactl` can ask. A connection carries one request and its reply, as JSON.

use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};

use clap::{Args, Subcommand, ValueEnum};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::card::Card;
use crate::faults::Fault;
use crate::world::{SharedWorld, World};

/// An action, and the cards that it applies to.
#[derive(Args, Debug, Deserialize, Serialize)]
pub struct Request {
    /// Only this card of the guest, counted from 0 in PCI order
    #[arg(long, global = true)]
    card: Option<u8>,

    /// Another guest's cards
    #[arg(long, global = true)]
    node: Option<u8>,

    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Deserialize, Serialize, Subcommand)]
enum Action {
    /// Prints a JSON array with each card's counters, objects and profile
    Stats,
    /// Injects a fault
    #[command(subcommand)]
    Fault(Fault),
    /// From now on, expects the guest's complaints that contain TEXT
    Expect {
        text: String,
        /// Allows such complaints without demanding one
        #[arg(long)]
        optional: bool,
        /// But not those that contain this
        #[arg(long, value_name = "TEXT")]
        except: Option<String>,
    },
    /// Ends all expectations, and fails if one was not met
    ExpectEnd,
    /// Fails, and prints them, if the guest's cards have made unexpected complaints since last asked
    Complaints,
    /// Records the mailboxes, WQEs and doorbells that the cards are handed
    Trace { switch: TraceSwitch },
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, ValueEnum)]
enum TraceSwitch {
    /// Starts afresh
    Start,
    /// Prints the trace, one JSON object a line
    Stop,
}

/// What to print, or why the request failed.
pub type Reply = Result<String, String>;

/// Sends this side's one message.
pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&serde_json::to_vec(message)?)?;
    stream.shutdown(Shutdown::Write)
}

/// Receives the other side's one message.
pub fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<T> {
    Ok(serde_json::from_reader(BufReader::new(stream))?)
}

/// Answers the requests about one guest.
pub fn serve(listener: &UnixListener, world: &SharedWorld, node: u8) {
    for stream in listener.incoming().map_while(Result::ok) {
        let reply = match receive(&stream) {
            Ok(request) => world.update(|world| answer(world, node, request)),
            Err(error) => Err(format!("malformed request: {error}")),
        };
        if let Err(error) = send(&stream, &reply) {
            log::debug!("vhcactl left: {error}");
        }
    }
}

fn answer(world: &mut World, node: u8, request: Request) -> Reply {
    let node = request.node.unwrap_or(node);
    let World {
        cards,
        fabric,
        complaints,
    } = world;
    let chosen = |card: &&mut Card| {
        card.place.node == node && request.card.is_none_or(|index| index == card.place.index)
    };
    let cards: Vec<_> = cards.iter_mut().filter(chosen).collect();
    if let (true, Some(index)) = (cards.is_empty(), request.card) {
        return Err(format!("guest {node} has no card {index}"));
    }

    let mut output = String::new();
    match request.action {
        Action::Stats => {
            let stats: Vec<_> = cards.iter().map(|card| card.stats(fabric)).collect();
            output = format!("{:#}\n", json!(stats));
        }
        Action::Fault(fault) => {
            for card in cards {
                card.inject(fabric, &fault)?;
            }
        }
        Action::Expect {
            text,
            optional,
            except,
        } => complaints.expect(node, text, except, optional),
        Action::ExpectEnd => complaints.end_expectations(node)?,
        Action::Complaints => complaints.check(node)?,
        Action::Trace {
            switch: TraceSwitch::Start,
        } => {
            cards
                .iter()
                .for_each(|card| card.hca.memory.journal.start_trace());
        }
        Action::Trace {
            switch: TraceSwitch::Stop,
        } => {
            for card in cards {
                for entry in card.hca.memory.journal.stop_trace() {
                    let mut line = json!(entry);
                    line["card"] = card.place.index.into();
                    output += &format!("{line}\n");
                }
            }
        }
    }
    Ok(output)
}
