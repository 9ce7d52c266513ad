// SPDX-License-Identifier: GPL-2.0

//! What a line can set, and how each value is written.

use crate::{digits, hex_digits, quoted, Mask, Speeds, Widths};

/// A service level that is mapped to this lane is dropped.
pub const DROP_LANE: u8 = 15;

/// A VL arbitration table: a lane and a weight in each entry.
pub type Arbitration = [[u8; 2]; 64];

macro_rules! settings {
    ($($(#[$doc:meta])* $field:ident: $type:ty = $name:expr, $parse:expr;)*) => {
        /// What is asked of a port. `None` leaves a setting to a weaker line.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Settings {
            $($(#[$doc])* pub $field: Option<$type>,)*
        }

        impl Settings {
            const NAMES: &[&str] = &[$($name),*];

            /// Reads one setting. Names are in any case.
            pub(crate) fn parse(name: &str, value: &str) -> Result<Self, String> {
                $(if name.eq_ignore_ascii_case($name) {
                    return match $parse(value.trim()) {
                        Ok(value) => Ok(Self { $field: Some(value), ..Self::default() }),
                        Err(cause) => Err(format!("{} {}: {cause}", $name, quoted(value))),
                    };
                })*
                Err(format!("there is no setting {}, only {}", quoted(name), Self::NAMES.join(", ")))
            }

            /// Takes from `weaker` what is not set here.
            pub fn or(self, weaker: &Self) -> Self {
                Self { $($field: self.$field.or(weaker.$field),)* }
            }

            /// The name of a setting to which the two give different values.
            pub(crate) fn clash(&self, other: &Self) -> Option<&'static str> {
                $(if matches!((&self.$field, &other.$field), (Some(a), Some(b)) if a != b) {
                    return Some($name);
                })*
                None
            }
        }
    };
}

settings! {
    /// An empty set leaves the port alone.
    speed: Speeds = Speeds::SETTING, speeds;
    /// Likewise.
    width: Widths = Widths::SETTING, widths;
    /// The lane of each service level.
    sl2vl: [u8; 16] = "sl2vl", sl_to_vl;
    vlarb_low: Arbitration = "vlarb_low", arbitration;
    vlarb_high: Arbitration = "vlarb_high", arbitration;
    /// PortInfo's VLHighLimit.
    high_limit: u8 = "high_limit", |text| opensm_number(text, "the limit", u8::MAX);
}

fn mask_number(text: &str) -> Option<u64> {
    hex_digits(text).map_or_else(|| digits(text, 10), |hex| digits(hex, 16))
}

fn speeds(text: &str) -> Result<Speeds, &'static str> {
    match mask_number(text) {
        Some(mask @ (0 | 1 | 3 | 5 | 7)) => Ok(Speeds(mask as u8)),
        Some(15) => Ok(Speeds::ALL),
        Some(..15) => Err("that mask is reserved; use 1, 3, 5, 7, 15 or 0"),
        _ => Speeds::named(text).map(Speeds::and_slower).ok_or(
            "a speed is SDR, DDR, QDR, FDR10, FDR, EDR, HDR or NDR, \
             or one of the masks 1, 3, 5, 7, 15 and 0",
        ),
    }
}

fn widths(text: &str) -> Result<Widths, &'static str> {
    match mask_number(text) {
        Some(mask @ (..32 | 255)) => Ok(Widths(mask as u8)),
        Some(..255) => Err("that mask is reserved; use 0 to 31, or 255"),
        _ => text
            .split('+')
            .try_fold(0, |mask, name| Some(mask | Widths::named(name.trim())?.0))
            .map(Widths)
            .ok_or("a width is 1X, 2X, 4X, 8X or 12X, several joined by +, or a mask up to 255"),
    }
}

/// A number as opensm reads it: `0x` starts hex, and `0` octal.
fn opensm_number(text: &str, what: &str, max: u8) -> Result<u8, String> {
    let text = text.trim();
    let number = match hex_digits(text) {
        Some(hex) => digits(hex, 16),
        None => digits(text, if text.starts_with('0') { 8 } else { 10 }),
    };
    match number {
        Some(number) if number <= max.into() => Ok(number as u8),
        _ => Err(format!(
            "{what} is a number from 0 to {max}, not {}",
            quoted(text)
        )),
    }
}

/// As in opensm, the entries that are left out are zero.
fn table<T: Copy + Default, const N: usize>(
    text: &str,
    entry: impl Fn(&str) -> Result<T, String>,
) -> Result<[T; N], String> {
    let mut table = [T::default(); N];
    for (index, text) in text
        .strip_suffix(',')
        .unwrap_or(text)
        .split(',')
        .enumerate()
    {
        let slot = table
            .get_mut(index)
            .ok_or_else(|| format!("the table has {N} entries at most"))?;
        *slot = entry(text)?;
    }
    Ok(table)
}

fn sl_to_vl(text: &str) -> Result<[u8; 16], String> {
    table(text, |lane| opensm_number(lane, "a lane", DROP_LANE))
}

fn arbitration(text: &str) -> Result<Arbitration, String> {
    table(text, |entry| {
        let (lane, weight) = entry
            .split_once(':')
            .ok_or_else(|| format!("an entry is LANE:WEIGHT, not {}", quoted(entry)))?;
        Ok([
            opensm_number(lane, "a lane", DROP_LANE - 1)?,
            opensm_number(weight, "a weight", u8::MAX)?,
        ])
    })
}
