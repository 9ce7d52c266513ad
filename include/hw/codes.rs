// SPDX-License-Identifier: GPL-2.0

//! Numbers with names: opcodes, statuses, event types. See [`codes!`].

use core::fmt;

/// Declares enums whose values the hardware fixes.
///
/// ```
/// use hw::codes;
///
/// codes! {
///     pub enum Colour: u8 {
///         Red = 0x01 => "bright red",
///         Green = 0x04,
///     }
/// }
///
/// assert_eq!(Colour::from_code(4), Ok(Colour::Green));
/// assert_eq!((Colour::Red.name(), Colour::Green.name()), ("bright red", "Green"));
/// assert_eq!(Colour::from_code(2).unwrap_err().to_string(), "unknown Colour 0x2");
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! hw_codes {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident: $type:ident {$(
            $(#[$doc:meta])*
            $variant:ident = $code:literal $(=> $text:literal)?,
        )*}
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr($type)]
        $visibility enum $name {$(
            $(#[$doc])*
            $variant = $code,
        )*}

        impl $name {
            /// Every value, in the order declared.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The number that the hardware uses.
            #[inline]
            pub const fn code(self) -> $type {
                self as $type
            }

            /// The value that has this number.
            #[inline]
            pub const fn from_code(code: $type) -> ::core::result::Result<Self, codes::UnknownCode> {
                Self::from_bits(code as u64)
            }

            #[doc(hidden)]
            #[inline]
            pub const fn from_bits(code: u64) -> ::core::result::Result<Self, codes::UnknownCode> {
                match code {
                    $($code => Ok(Self::$variant),)*
                    _ => Err(codes::UnknownCode { kind: stringify!($name), code }),
                }
            }

            /// The name to use in messages.
            #[inline]
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => codes!(@name $variant $($text)?),)*
                }
            }
        }

        impl ::core::fmt::Display for $name {
            #[inline]
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                f.write_str(self.name())
            }
        }
    )*};

    (@name $variant:ident) => { stringify!($variant) };
    (@name $variant:ident $text:literal) => { $text };
}
pub use hw_codes as codes;

/// A number that names no value of its enum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnknownCode {
    /// The name of the enum.
    pub kind: &'static str,
    /// The number.
    pub code: u64,
}

impl fmt::Display for UnknownCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown {} {:#x}", self.kind, self.code)
    }
}

impl core::error::Error for UnknownCode {}
