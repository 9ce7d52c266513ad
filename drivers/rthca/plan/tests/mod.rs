// SPDX-License-Identifier: GPL-2.0

//! Host tests of the profile, the parser and the allocators.

mod allocators;
mod fitting;
mod parsing;
mod sweeps;

use super::*;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

fn model(name: &str) -> Model {
    Model::all()
        .into_iter()
        .find(|model| model.name == name)
        .unwrap()
}

fn host(ram_bytes: u64) -> Host {
    Host {
        ram_bytes,
        page: Log2::saturating(12),
        crash_kernel: false,
    }
}

fn request(words: &str) -> Request {
    let mut request = Request::EMPTY;
    for word in words.split_whitespace() {
        request.add_word(word, Origin::Parameter).unwrap();
    }
    request
}

fn fit(model: &Model, host: Host, request: &Request) -> Result<Profile, Refusal> {
    Profile::fit(model.family, &model.resources, host, request)
}
