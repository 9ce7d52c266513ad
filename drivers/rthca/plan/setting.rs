// SPDX-License-Identifier: GPL-2.0

//! The settings and their names. Module parameters, profile files and sysfs all follow from here.

use super::units::Log2;
use core::fmt;
use core::num::IntErrorKind;

/// Something that an administrator can set for a card.
///
/// A setting's limits may depend on the settings before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The size of the QP table.
    Qps,
    /// The size of the CQ table.
    Cqs,
    /// The size of the SRQ table.
    Srqs,
    /// The size of the memory protection table.
    Mpts,
    /// The translation entries in one segment.
    MttsPerSegment,
    /// The segments in the translation table.
    Mtts,
    /// The size of the multicast table.
    Mcgs,
    /// The incoming RDMA reads and atomics of one QP.
    RdbsPerQp,
    /// The address vectors in on-card memory.
    Udavs,
    /// The doorbell pages.
    Uars,
    /// The bytes of doorbell records of one UAR.
    UarcSize,
    /// Whether MSI-X is used, and how many vectors at most.
    MsiX,
    /// How long the firmware may take over a command.
    CommandTimeout,
}

/// How a name's value is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// An exponent, where 0 asks for the automatic value.
    Log2OrAuto,
    /// An exponent, where 0 means one.
    Log2,
    /// A count, rounded up to a power of two; 0 asks for the automatic value.
    Count,
    /// A number that is taken as it is.
    Plain,
}

/// One name of a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spelling {
    /// The name of the module parameter, and of the word in a profile file.
    pub name: &'static str,
    /// What it sets.
    pub setting: Setting,
    /// How its value is written.
    pub notation: Notation,
}

struct Declaration {
    name: &'static str,
    notation: Notation,
    aliases: &'static [(&'static str, Notation)],
    attribute: Option<&'static str>,
    in_crash_kernel: Option<u32>,
    description: &'static str,
}

impl Setting {
    /// Every setting.
    pub const ALL: [Self; 13] = [
        Self::Qps,
        Self::Cqs,
        Self::Srqs,
        Self::Mpts,
        Self::MttsPerSegment,
        Self::Mtts,
        Self::Mcgs,
        Self::RdbsPerQp,
        Self::Udavs,
        Self::Uars,
        Self::UarcSize,
        Self::MsiX,
        Self::CommandTimeout,
    ];

    const fn declaration(self) -> Declaration {
        use Notation::{Count, Log2, Log2OrAuto, Plain};
        match self {
            Self::Qps => Declaration {
                name: "log_num_qp",
                notation: Log2OrAuto,
                aliases: &[("num_qp", Count)],
                attribute: Some("num_qp"),
                in_crash_kernel: Some(11),
                description: "queue pairs, the reserved ones included",
            },
            Self::Cqs => Declaration {
                name: "log_num_cq",
                notation: Log2OrAuto,
                aliases: &[("num_cq", Count)],
                attribute: Some("num_cq"),
                in_crash_kernel: Some(9),
                description: "completion queues",
            },
            Self::Srqs => Declaration {
                name: "log_num_srq",
                notation: Log2OrAuto,
                aliases: &[],
                attribute: Some("num_srq"),
                in_crash_kernel: Some(7),
                description: "shared receive queues",
            },
            Self::Mpts => Declaration {
                name: "log_num_mpt",
                notation: Log2OrAuto,
                aliases: &[("num_mpt", Count)],
                attribute: Some("num_mpt"),
                in_crash_kernel: Some(12),
                description: "memory regions",
            },
            Self::MttsPerSegment => Declaration {
                name: "log_mtts_per_seg",
                notation: Log2,
                aliases: &[],
                attribute: Some("mtts_per_seg"),
                in_crash_kernel: None,
                description: "pages that one translation segment maps",
            },
            Self::Mtts => Declaration {
                name: "log_num_mtt",
                notation: Log2OrAuto,
                aliases: &[("num_mtt", Count)],
                attribute: Some("num_mtt"),
                in_crash_kernel: Some(14),
                description: "translation segments, which bound registered memory",
            },
            Self::Mcgs => Declaration {
                name: "log_num_mcg",
                notation: Log2OrAuto,
                aliases: &[("num_mcg", Count)],
                attribute: Some("num_mcg"),
                in_crash_kernel: Some(8),
                description: "multicast groups",
            },
            Self::RdbsPerQp => Declaration {
                name: "log_rdb_per_qp",
                notation: Log2,
                aliases: &[("rdb_per_qp", Count), ("log_rdmarc_per_qp", Log2OrAuto)],
                attribute: Some("rdb_per_qp"),
                in_crash_kernel: None,
                description: "incoming RDMA reads and atomics in flight on one queue pair",
            },
            Self::Udavs => Declaration {
                name: "log_num_udav",
                notation: Log2OrAuto,
                aliases: &[("num_udav", Count)],
                attribute: Some("num_udav"),
                in_crash_kernel: Some(8),
                description: "address vectors in on-card memory (Tavor)",
            },
            Self::Uars => Declaration {
                name: "log_num_uar",
                notation: Log2OrAuto,
                aliases: &[],
                attribute: Some("num_uar"),
                in_crash_kernel: Some(4),
                description: "doorbell pages, one for each open user context",
            },
            Self::UarcSize => Declaration {
                name: "log_uarc_size",
                notation: Log2,
                aliases: &[],
                attribute: Some("uarc_size"),
                in_crash_kernel: Some(15),
                description: "bytes of doorbell records for each context (Arbel)",
            },
            Self::MsiX => Declaration {
                name: "msi_x",
                notation: Plain,
                aliases: &[],
                attribute: None,
                in_crash_kernel: None,
                description: "0 uses INTx, 1 uses MSI-X, and more limits the MSI-X vectors",
            },
            Self::CommandTimeout => Declaration {
                name: "command_timeout",
                notation: Plain,
                aliases: &[],
                attribute: None,
                in_crash_kernel: None,
                description: "seconds after which a firmware command counts as lost",
            },
        }
    }

    /// The setting's own module parameter.
    pub const fn name(self) -> &'static str {
        self.declaration().name
    }

    /// The setting's file in `profile/`. Settings that size a table have one.
    pub const fn attribute(self) -> Option<&'static str> {
        self.declaration().attribute
    }

    /// What the setting counts.
    pub const fn description(self) -> &'static str {
        self.declaration().description
    }

    /// The setting's own name, with its notation.
    pub const fn spelling(self) -> Spelling {
        let Declaration { name, notation, .. } = self.declaration();
        Spelling {
            name,
            setting: self,
            notation,
        }
    }

    pub(super) const fn in_crash_kernel(self) -> Option<u32> {
        self.declaration().in_crash_kernel
    }
}

/// One value for each setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PerSetting<T>([Option<T>; Setting::ALL.len()]);

impl<T: Copy> PerSetting<T> {
    pub(super) const EMPTY: Self = Self([None; Setting::ALL.len()]);

    pub(super) fn get(&self, setting: Setting) -> Option<T> {
        *self.0.get(setting as usize)?
    }

    pub(super) fn set(&mut self, setting: Setting, value: T) {
        if let Some(slot) = self.0.get_mut(setting as usize) {
            *slot = Some(value);
        }
    }
}

/// What a setting is asked to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// Whatever suits the card and the machine.
    Auto,
    /// This number, in the notation of the setting's own name.
    Explicit(u32),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Explicit(number) => number.fmt(f),
        }
    }
}

/// Why a value was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueError {
    /// It is neither `auto` nor an unsigned number.
    NotANumber,
    /// It is above this, the most that the notation can mean.
    TooLarge(Notation),
}

impl fmt::Display for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotANumber => f.write_str("the value must be an unsigned number, or auto"),
            Self::TooLarge(notation @ (Notation::Log2 | Notation::Log2OrAuto)) => {
                write!(
                    f,
                    "the value is a log2, so it is at most {}",
                    notation.max()
                )
            }
            Self::TooLarge(notation) => write!(f, "the value is at most {}", notation.max()),
        }
    }
}

impl Notation {
    const fn max(self) -> u32 {
        match self {
            Self::Log2 | Self::Log2OrAuto => 31,
            Self::Count => 1 << 31,
            Self::Plain => 0xffff,
        }
    }
}

impl Spelling {
    #[expect(clippy::indexing_slicing, reason = "runs at compile time")]
    const COUNT: usize = {
        let (mut count, mut index) = (0, 0);
        while index < Setting::ALL.len() {
            count += 1 + Setting::ALL[index].declaration().aliases.len();
            index += 1;
        }
        count
    };

    /// Every name of every setting.
    #[expect(clippy::indexing_slicing, reason = "runs at compile time")]
    pub const ALL: [Self; Self::COUNT] = {
        let mut all = [Setting::Qps.spelling(); Self::COUNT];
        let (mut filled, mut index) = (0, 0);
        while index < Setting::ALL.len() {
            let setting = Setting::ALL[index];
            all[filled] = setting.spelling();
            filled += 1;
            let mut aliases = setting.declaration().aliases;
            while let [(name, notation), rest @ ..] = aliases {
                all[filled] = Self {
                    name,
                    setting,
                    notation: *notation,
                };
                filled += 1;
                aliases = rest;
            }
            index += 1;
        }
        all
    };

    /// Looks a name up. As in module parameters, `-` and `_` are the same.
    pub fn find(name: &str) -> Option<Self> {
        let wanted = name
            .bytes()
            .map(|byte| if byte == b'-' { b'_' } else { byte });
        Self::ALL
            .iter()
            .copied()
            .find(|known| known.name.bytes().eq(wanted.clone()))
    }

    /// Reads a value, and with it the count as written, if that had to be rounded up.
    ///
    /// Numbers are read as the kernel reads a parameter: `0x` starts hex, and `0` octal.
    pub fn parse(self, text: &str) -> Result<(Value, Option<u32>), ValueError> {
        if text == "auto" {
            return Ok((Value::Auto, None));
        }
        let too_large = ValueError::TooLarge(self.notation);
        let text = text.strip_prefix('+').unwrap_or(text);
        let (digits, radix) = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
            Some(digits) => (digits, 16),
            None if text.starts_with('0') => (text, 8),
            None => (text, 10),
        };
        let number = match u32::from_str_radix(digits, radix) {
            _ if digits.starts_with('+') => return Err(ValueError::NotANumber),
            Ok(number) if number <= self.notation.max() => number,
            Err(error) if *error.kind() != IntErrorKind::PosOverflow => {
                return Err(ValueError::NotANumber)
            }
            _ => return Err(too_large),
        };
        Ok(match (self.notation, number) {
            (Notation::Log2OrAuto | Notation::Count, 0) => (Value::Auto, None),
            (Notation::Count, count) => {
                // An exponent of 0 would read back as a request for the automatic value.
                let least = u32::from(self.setting.spelling().notation == Notation::Log2OrAuto);
                let log = Log2::ceil(count.into()).max(Log2::saturating(least));
                (
                    Value::Explicit(log.get()),
                    (log.count() != count).then_some(count),
                )
            }
            (_, number) => (Value::Explicit(number), None),
        })
    }

    /// `value` in this name's notation.
    pub fn express(self, value: Value) -> Value {
        match (self.notation, value) {
            (Notation::Count, Value::Explicit(log)) => {
                Value::Explicit(Log2::saturating(log).count())
            }
            _ => value,
        }
    }
}
