// SPDX-License-Identifier: GPL-2.0

//! The module parameters: one for each name of each setting.

use crate::plan::{Notation, Origin, Request, Spelling, Value};
use crate::support::{
    param::{host, Declaration, Guarded, Parameters},
    sysfs::Page,
};
use kernel::prelude::*;

static PARAMETERS: Guarded<Request> = Guarded::new(Request::EMPTY);

module_parameters!(Request);

/// What the module was loaded with.
pub(super) fn request() -> Request {
    PARAMETERS.with(|request| request.clone())
}

const fn declare(spelling: Spelling) -> Declaration {
    let (before, after) = match spelling.notation {
        Notation::Log2OrAuto => ("Log2 of the ", " (0 or auto: automatic)"),
        Notation::Log2 => ("Log2 of the ", " (auto: automatic)"),
        Notation::Count => (
            "Number of ",
            ", rounded up to a power of two (0 or auto: automatic)",
        ),
        Notation::Plain => ("", ""),
    };
    Declaration {
        name: spelling.name,
        type_name: "uint",
        description: [before, spelling.setting.description(), after],
    }
}

impl Parameters for Request {
    #[expect(clippy::indexing_slicing, reason = "runs at compile time")]
    const DECLARATIONS: &'static [Declaration] = &{
        let mut all = [declare(Spelling::ALL[0]); Spelling::ALL.len()];
        let mut index = 0;
        while index < all.len() {
            all[index] = declare(Spelling::ALL[index]);
            index += 1;
        }
        all
    };

    fn storage() -> &'static Guarded<Self> {
        &PARAMETERS
    }

    fn set(&mut self, name: &str, text: &str) -> Result {
        let spelling = Spelling::find(name).ok_or(EINVAL)?;
        match Request::set(self, spelling, text, Origin::Parameter) {
            Ok(asked) => {
                if let Some(rounding) = asked.rounding() {
                    pr_info!("{}\n", format_args!("{rounding}"));
                }
                Ok(())
            }
            Err(cause) => {
                pr_err!("{}\n", format_args!("{cause}"));
                Err(EINVAL)
            }
        }
    }

    fn show(&self, name: &str, page: &mut Page<'_>) -> Result {
        let spelling = Spelling::find(name).ok_or(EINVAL)?;
        page.line(spelling.express(match self.value(spelling.setting) {
            Value::Auto => spelling.setting.common_default(host::is_crash_kernel()),
            explicit => explicit,
        }))
    }
}
