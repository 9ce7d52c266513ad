// SPDX-License-Identifier: GPL-2.0

//! Big-endian structures with named bit fields. See [`layout!`].

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub use zerocopy::big_endian::{U16 as Be16, U32 as Be32, U64 as Be64};

/// Declares structures as the vendor's manuals do: by 32-bit big-endian word and bit range.
///
/// ```
/// use hw::{common::QpState, layout};
///
/// layout! {
///     pub struct Path[0x04] {
///         lid, with_lid: u16 = 0x00[15:0];
///     }
///
///     pub struct Context[0x20] {
///         state, with_state: QpState = 0x00[31:28];
///         enabled, with_enabled: bool = 0x00[3];
///         path, with_path: Path = 0x04;
///         address, with_address: u64 = 0x08[63:0];
///         gid, with_gid: [u8; 16] = 0x10;
///     }
/// }
///
/// let context = Context::new().with_state(QpState::Rts).with_enabled(true);
/// assert_eq!(context.word(0x00), 0x3000_0008);
/// assert_eq!(context.state(), Ok(QpState::Rts));
/// ```
///
/// - Bit 31 is the top bit of the word's first byte. A range that starts above 31 spans two words.
/// - A bit field is a `bool`, an unsigned integer or a `codes!` enum. Its setter drops the bits
///   that do not fit, and its getter gives a `Result` for an enum.
/// - A field without a bit range is a [`Part`]: another structure or an array.
/// - Fields may overlap, where modes or commands give the same bits different meanings.
#[doc(hidden)]
#[macro_export]
macro_rules! hw_layout {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident[$size:expr] {$(
            $(#[$doc:meta])*
            $get:ident, $with:ident: $type:tt = $offset:literal
                $([$high:literal $(: $low:literal)?])?;
        )*}
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[derive(::zerocopy_derive::FromBytes, ::zerocopy_derive::IntoBytes)]
        #[derive(::zerocopy_derive::Immutable, ::zerocopy_derive::KnownLayout)]
        #[repr(transparent)]
        $visibility struct $name([u32; $size / 4]);

        impl $name {
            /// The size in bytes.
            pub const SIZE: usize = $size;

            /// All fields zero.
            #[inline]
            pub const fn new() -> Self {
                Self([0; $size / 4])
            }

            /// From words as they lie in memory, not swapped.
            #[inline]
            pub const fn from_raw(words: [u32; $size / 4]) -> Self {
                Self(words)
            }

            /// The words as they lie in memory, not swapped.
            #[inline]
            pub const fn raw(&self) -> [u32; $size / 4] {
                self.0
            }

            /// The value of the word at a byte offset, or zero past the end.
            #[inline]
            pub const fn word(&self, offset: usize) -> u32 {
                layout::word(&self.0, offset)
            }

            $(layout!(@access [$(#[$doc])*] $get $with $type $offset $($high $($low)?)?);)*
        }

        impl layout::Layout for $name {
            const NAME: &'static str = stringify!($name);
            const FIELDS: &'static [layout::Field] = &[$(layout::Field {
                name: stringify!($get),
                offset: $offset,
                shape: layout!(@shape $type $($high $($low)?)?),
            }),*];
            const KNOWN: Self = Self(layout::known_bits(Self::FIELDS));
        }

        impl layout::Part for $name {
            const SHAPE: layout::Shape = layout::Shape::Nested {
                size: $size,
                count: 1,
                fields: <Self as layout::Layout>::FIELDS,
            };
        }

        // Evaluating the mask proves that every field lies inside the structure.
        const _: $name = <$name as layout::Layout>::KNOWN;

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self::new()
            }
        }

        impl ::core::fmt::Debug for $name {
            #[inline]
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                layout::describe(self, f)
            }
        }
    )*};

    (@shape $type:tt) => { <$type as layout::Part>::SHAPE };
    (@shape $type:tt $bit:literal) => { layout!(@shape $type $bit $bit) };
    (@shape $type:tt $high:literal $low:literal) => { layout::Shape::bits::<$type>($high, $low) };

    (@access [$($doc:tt)*] $get:ident $with:ident $type:tt $offset:literal) => {
        $($doc)*
        #[inline]
        pub fn $get(&self) -> $type {
            layout::part(&self.0, $offset)
        }

        $($doc)*
        #[inline]
        #[must_use]
        pub fn $with(mut self, value: $type) -> Self {
            layout::set_part(&mut self.0, $offset, &value);
            self
        }
    };
    (@access $doc:tt $get:ident $with:ident $type:tt $offset:literal $bit:literal) => {
        layout!(@access $doc $get $with $type $offset $bit $bit);
    };
    (@access [$($doc:tt)*] $get:ident $with:ident $type:tt $offset:literal $high:literal $low:literal) => {
        $($doc)*
        #[inline]
        pub const fn $get(&self) -> layout!(@output $type) {
            layout!(@decode $type layout::bits(&self.0, $offset, $high, $low))
        }

        $($doc)*
        #[inline]
        #[must_use]
        pub const fn $with(mut self, value: $type) -> Self {
            layout::set_bits(&mut self.0, $offset, $high, $low, value as u64);
            self
        }
    };

    (@output bool) => { bool };
    (@output u8) => { u8 };
    (@output u16) => { u16 };
    (@output u32) => { u32 };
    (@output u64) => { u64 };
    (@output $code:ident) => { ::core::result::Result<$code, layout::UnknownCode> };

    (@decode bool $bits:expr) => { $bits != 0 };
    (@decode u8 $bits:expr) => { $bits as u8 };
    (@decode u16 $bits:expr) => { $bits as u16 };
    (@decode u32 $bits:expr) => { $bits as u32 };
    (@decode u64 $bits:expr) => { $bits };
    (@decode $code:ident $bits:expr) => { $code::from_bits($bits) };
}
pub use hw_layout as layout;

pub use super::codes::UnknownCode;

/// A named field of a structure.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// The name of its getter.
    pub name: &'static str,
    /// Bytes from the start of the structure.
    pub offset: usize,
    /// What lies there.
    pub shape: Shape,
}

/// What a [`Field`] holds.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Bits `high` down to `low` of one word, or of two if `high` is above 31.
    Bits { high: usize, low: usize },
    /// So many bytes with no inner structure.
    Bytes(usize),
    /// `count` structures of `size` bytes each.
    Nested {
        size: usize,
        count: usize,
        fields: &'static [Field],
    },
}

impl Shape {
    /// Stops the build if `T` is too narrow for the bits.
    #[doc(hidden)]
    pub const fn bits<T>(high: usize, low: usize) -> Self {
        assert!(low <= high && high < 64, "the bits are out of order");
        assert!(
            high.abs_diff(low) / 8 < core::mem::size_of::<T>(),
            "the type is too narrow"
        );
        Self::Bits { high, low }
    }
}

/// What a structure can hold whole: another structure, a big-endian integer, or an array of them.
pub trait Part: FromBytes + IntoBytes + Immutable + Sized {
    /// How a field of this type is described.
    const SHAPE: Shape = Shape::Bytes(core::mem::size_of::<Self>());
}

impl Part for u8 {}
impl Part for Be16 {}
impl Part for Be32 {}
impl Part for Be64 {}

impl<T: Part, const N: usize> Part for [T; N] {
    const SHAPE: Shape = match T::SHAPE {
        Shape::Nested {
            size,
            count,
            fields,
        } => Shape::Nested {
            size,
            count: count * N,
            fields,
        },
        _ => Shape::Bytes(core::mem::size_of::<Self>()),
    };
}

/// A structure declared by [`layout!`].
pub trait Layout: Part + KnownLayout + Copy + Default + PartialEq + fmt::Debug {
    /// The name of the type.
    const NAME: &'static str;
    /// Its fields, in the order declared.
    const FIELDS: &'static [Field];
    /// The value with every bit of every field set.
    const KNOWN: Self;

    /// Reads the structure from the start of `bytes`, which need no alignment. Bytes that are
    /// missing read as zero.
    #[inline]
    fn from_prefix(bytes: &[u8]) -> Self {
        let mut value = Self::default();
        copy_prefix(value.as_mut_bytes(), bytes);
        value
    }

    /// The words that have bits set outside every field, as (byte offset, those bits).
    fn unknown_bits(&self) -> impl Iterator<Item = (usize, u32)> {
        let known = Self::KNOWN;
        (0..self.as_bytes().len())
            .step_by(4)
            .map(move |at| {
                (
                    at,
                    word_in(self.as_bytes(), at) & !word_in(known.as_bytes(), at),
                )
            })
            .filter(|&(_, bits)| bits != 0)
    }

    /// Calls `report` with the name and both values of each field that differs in `other`.
    fn differences(&self, other: &Self, mut report: impl FnMut(&Name<'_>, Value<'_>, Value<'_>)) {
        compare(
            Self::FIELDS,
            None,
            self.as_bytes(),
            other.as_bytes(),
            &mut report,
        );
    }
}

/// The full name of a field, shown as `primary_path.lid` or `members[3].qpn`.
pub struct Name<'a> {
    parent: Option<&'a Name<'a>>,
    field: &'static str,
    index: Option<usize>,
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(parent) = self.parent {
            write!(f, "{parent}.")?;
        }
        f.write_str(self.field)?;
        self.index.map_or(Ok(()), |index| write!(f, "[{index}]"))
    }
}

/// The value of a field, shown in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value<'a> {
    /// Of a bit field.
    Number(u64),
    /// Of an array.
    Bytes(&'a [u8]),
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number:#x}"),
            Self::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
        }
    }
}

fn compare(
    fields: &[Field],
    parent: Option<&Name<'_>>,
    left: &[u8],
    right: &[u8],
    report: &mut dyn FnMut(&Name<'_>, Value<'_>, Value<'_>),
) {
    for field in fields {
        let sides = [left, right].map(|bytes| tail(bytes, field.offset));
        let name = |index| Name {
            parent,
            field: field.name,
            index,
        };
        let [left, right] = match field.shape {
            Shape::Bits { high, low } => sides.map(|bytes| {
                let words = [word_in(bytes, 0).to_be(), word_in(bytes, 4).to_be()];
                Value::Number(bits(&words, 0, high, low))
            }),
            Shape::Bytes(size) => {
                sides.map(|bytes| Value::Bytes(bytes.get(..size).unwrap_or(bytes)))
            }
            Shape::Nested {
                size,
                count,
                fields,
            } => {
                for index in 0..count {
                    let [left, right] = sides.map(|bytes| tail(bytes, index.saturating_mul(size)));
                    let name = name((count > 1).then_some(index));
                    compare(fields, Some(&name), left, right, report);
                }
                continue;
            }
        };
        if left != right {
            report(&name(None), left, right);
        }
    }
}

/// Shows the fields that are not zero.
#[doc(hidden)]
pub fn describe<T: Layout>(value: &T, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mut result = write!(f, "{} {{", T::NAME);
    value.differences(&T::default(), |name, value, _| {
        result = result.and_then(|()| write!(f, " {name}={value}"));
    });
    result.and_then(|()| f.write_str(" }"))
}

#[inline]
fn tail(bytes: &[u8], offset: usize) -> &[u8] {
    bytes.get(offset..).unwrap_or_default()
}

fn word_in(bytes: &[u8], offset: usize) -> u32 {
    Be32::read_from_prefix(tail(bytes, offset)).map_or(0, |(word, _)| word.get())
}

#[inline]
fn copy_prefix(to: &mut [u8], from: &[u8]) {
    let size = to.len().min(from.len());
    if let (Some(to), Some(from)) = (to.get_mut(..size), from.get(..size)) {
        to.copy_from_slice(from);
    }
}

#[doc(hidden)]
#[inline(always)]
pub const fn word(words: &[u32], offset: usize) -> u32 {
    match words.split_at_checked(offset / 4) {
        Some((_, [word, ..])) => u32::from_be(*word),
        _ => 0,
    }
}

#[inline(always)]
const fn mask(high: usize, low: usize) -> u64 {
    (u64::MAX >> 63usize.saturating_sub(high)) & (u64::MAX << low)
}

#[doc(hidden)]
#[inline(always)]
pub const fn bits(words: &[u32], offset: usize, high: usize, low: usize) -> u64 {
    let mut value = word(words, offset) as u64;
    if high > 31 {
        value = (value << 32) | word(words, offset.saturating_add(4)) as u64;
    }
    (value & mask(high, low)) >> low
}

/// Masks in memory order, so that a word filled by several setters is swapped only once.
#[inline(always)]
const fn merge(word: &mut u32, mask: u32, value: u32) {
    *word = (*word & !mask.to_be()) | (value & mask).to_be();
}

/// The two words of a number, as they lie in memory.
#[inline(always)]
const fn halves(value: u64) -> [u32; 2] {
    zerocopy::transmute!(value.to_be())
}

#[doc(hidden)]
#[inline(always)]
pub const fn set_bits(words: &mut [u32], offset: usize, high: usize, low: usize, value: u64) {
    let (mask, value) = (mask(high, low), value << low);
    match words.split_at_mut_checked(offset / 4) {
        Some((_, [upper, lower, ..])) if high > 31 => {
            // Swapped as one number, the two words can be stored as one.
            let ([upper_mask, lower_mask], [first, second]) = (halves(mask), halves(value & mask));
            (*upper, *lower) = (*upper & !upper_mask | first, *lower & !lower_mask | second);
        }
        Some((_, [word, ..])) => merge(word, mask as u32, value as u32),
        _ => {}
    }
}

#[doc(hidden)]
#[inline(always)]
pub fn part<T: Part>(words: &[u32], offset: usize) -> T {
    let mut value = T::new_zeroed();
    copy_prefix(value.as_mut_bytes(), tail(words.as_bytes(), offset));
    value
}

#[doc(hidden)]
#[inline(always)]
pub fn set_part<T: Part>(words: &mut [u32], offset: usize, value: &T) {
    let place = words.as_mut_bytes().get_mut(offset..);
    copy_prefix(place.unwrap_or_default(), value.as_bytes());
}

/// Runs at compile time only, where a field out of bounds stops the build.
#[doc(hidden)]
pub const fn known_bits<const WORDS: usize>(fields: &[Field]) -> [u32; WORDS] {
    let mut words = [0; WORDS];
    mark(&mut words, 0, fields);
    words
}

#[expect(
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    reason = "runs at compile time"
)]
const fn mark(words: &mut [u32], base: usize, mut fields: &[Field]) {
    while let [field, rest @ ..] = fields {
        let offset = base + field.offset;
        let mut index = 0;
        match field.shape {
            Shape::Bits { high, low } => {
                assert!(
                    offset % 4 == 0,
                    "a bit field is placed by the offset of its word"
                );
                assert!(offset / 4 + high / 32 < words.len());
                set_bits(words, offset, high, low, u64::MAX);
            }
            Shape::Bytes(size) => {
                while index < size {
                    let byte = offset + index;
                    words[byte / 4] |= (0xff00_0000_u32 >> (byte % 4 * 8)).to_be();
                    index += 1;
                }
            }
            Shape::Nested {
                size,
                count,
                fields,
            } => {
                assert!(offset + size * count <= words.len() * 4);
                while index < count {
                    mark(words, offset + index * size, fields);
                    index += 1;
                }
            }
        }
        fields = rest;
    }
}
