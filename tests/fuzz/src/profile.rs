// SPDX-License-Identifier: GPL-2.0

//! Profile files: one that is accepted means what it reads back as, and fits or is refused.

use crate::assert_printable;
use plan::{Host, Log2, Model, Origin, Profile, Request, Setting};

pub fn examine(file: &[u8]) {
    let mut request = Request::EMPTY;
    if let Err(refusal) = request.add_file(file, Origin::AddressFile) {
        return assert_printable(refusal);
    }
    let words = Setting::ALL
        .into_iter()
        .filter_map(|setting| request.asked(setting));
    let written: String = words.map(|asked| asked.to_string() + "\n").collect();
    let mut again = Request::EMPTY;
    again
        .add_file(written.as_bytes(), Origin::AddressFile)
        .unwrap();
    assert_eq!(again, request);

    let host = Host {
        ram_bytes: 4 << 30,
        page: Log2::saturating(12),
        crash_kernel: false,
    };
    let models = Model::all();
    let Model {
        family, resources, ..
    } = &models[file.len() % models.len()];
    match Profile::fit(family, resources, host, &request) {
        Ok(profile) => profile
            .adjustments(&request, resources)
            .for_each(assert_printable),
        Err(refusal) => assert_printable(refusal),
    }
}
