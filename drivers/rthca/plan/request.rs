// SPDX-License-Identifier: GPL-2.0

//! What the administrator asked for: `name=value` words, from parameters and profile files.

use super::setting::{PerSetting, Setting, Spelling, Value, ValueError};
use core::fmt;

/// The largest profile file that is read.
pub const MAX_FILE_BYTES: usize = 64 * 1024;

/// Where a word came from. Later variants override earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A module parameter.
    Parameter,
    /// `rthca/FAMILY.conf`.
    FamilyFile,
    /// `rthca/PCI-ADDRESS.conf`.
    AddressFile,
}

impl Origin {
    /// The origin as one word.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Parameter => "parameter",
            Self::FamilyFile => "family-file",
            Self::AddressFile => "address-file",
        }
    }
}

/// One accepted word. Displays as `name=value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Asked {
    /// The name that was used.
    pub spelling: Spelling,
    /// The value, in the notation of the setting's own name.
    pub value: Value,
    /// The count as it was written, if that had to be rounded up.
    pub rounded: Option<u32>,
    /// Where the word stood.
    pub origin: Origin,
}

impl fmt::Display for Asked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = self
            .rounded
            .map_or(self.spelling.express(self.value), Value::Explicit);
        write!(f, "{}={written}", self.spelling.name)
    }
}

impl Asked {
    /// The line to log, if a count was rounded up.
    pub fn rounding(self) -> Option<impl fmt::Display> {
        self.rounded.map(|_| Rounding(self))
    }
}

struct Rounding(Asked);

impl fmt::Display for Rounding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(asked) = self;
        write!(
            f,
            "{asked} is rounded up to a power of two: {}",
            asked.spelling.express(asked.value)
        )
    }
}

/// Why a word was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordError<'a> {
    /// It is not of the form `name=value`.
    Malformed(&'a str),
    /// No setting has this name.
    UnknownName(&'a str),
    /// The named setting cannot take this value.
    BadValue(&'static str, &'a str, ValueError),
    /// The name and value contradict an earlier word from the same origin.
    Conflict(&'static str, &'a str, Asked),
}

/// Text from outside, made fit for one line of a log.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 40;
        for c in self.0.chars().take(SHOWN) {
            c.escape_default().fmt(f)?;
        }
        f.write_str(if self.0.chars().nth(SHOWN).is_some() {
            "..."
        } else {
            ""
        })
    }
}

impl fmt::Display for WordError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Malformed(word) => {
                write!(
                    f,
                    "'{}' is not name=value (no spaces around =)",
                    Quoted(word)
                )
            }
            Self::UnknownName(name) => write!(f, "there is no setting '{}'", Quoted(name)),
            Self::BadValue(name, text, cause) => write!(f, "{name}={}: {cause}", Quoted(text)),
            Self::Conflict(name, text, earlier) => {
                write!(f, "{name}={} conflicts with {earlier}", Quoted(text))
            }
        }
    }
}

/// Why a profile file was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileError<'a> {
    /// It is longer than [`MAX_FILE_BYTES`].
    TooLarge,
    /// This line holds bytes that are not text.
    NotText(usize),
    /// This line holds a bad word.
    Word(usize, WordError<'a>),
}

impl fmt::Display for FileError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => write!(f, "the file is over {} KiB", MAX_FILE_BYTES / 1024),
            Self::NotText(line) => write!(f, "line {line}: not ASCII or UTF-8 text"),
            Self::Word(line, cause) => write!(f, "line {line}: {cause}"),
        }
    }
}

/// The settings that were asked for. The others are automatic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request(PerSetting<Asked>);

impl Request {
    /// Asks for nothing.
    pub const EMPTY: Self = Self(PerSetting::EMPTY);

    /// The word that decides `setting`, if there is one.
    pub fn asked(&self, setting: Setting) -> Option<Asked> {
        self.0.get(setting)
    }

    /// What `setting` is asked to be.
    pub fn value(&self, setting: Setting) -> Value {
        self.asked(setting).map_or(Value::Auto, |asked| asked.value)
    }

    /// Takes one value. It replaces a value from another origin, so add the weakest origin first.
    pub fn set<'a>(
        &mut self,
        spelling: Spelling,
        text: &'a str,
        origin: Origin,
    ) -> Result<Asked, WordError<'a>> {
        let (value, rounded) = spelling
            .parse(text)
            .map_err(|cause| WordError::BadValue(spelling.name, text, cause))?;
        match self.asked(spelling.setting) {
            Some(earlier) if earlier.origin == origin && earlier.value != value => {
                Err(WordError::Conflict(spelling.name, text, earlier))
            }
            _ => {
                let asked = Asked {
                    spelling,
                    value,
                    rounded,
                    origin,
                };
                self.0.set(spelling.setting, asked);
                Ok(asked)
            }
        }
    }

    /// Takes one `name=value` word, as [`Request::set`] does. The value may be in double quotes.
    pub fn add_word<'a>(&mut self, word: &'a str, origin: Origin) -> Result<Asked, WordError<'a>> {
        let (name, text) = word
            .split_once('=')
            .filter(|(name, text)| !name.is_empty() && !text.is_empty())
            .ok_or(WordError::Malformed(word))?;
        let spelling = Spelling::find(name).ok_or(WordError::UnknownName(name))?;
        let unquoted = text
            .strip_prefix('"')
            .and_then(|text| text.strip_suffix('"'));
        self.set(spelling, unquoted.unwrap_or(text), origin)
    }

    /// Takes the words of a profile file, where `#` starts a comment.
    pub fn add_file<'a>(&mut self, file: &'a [u8], origin: Origin) -> Result<(), FileError<'a>> {
        if file.len() > MAX_FILE_BYTES {
            return Err(FileError::TooLarge);
        }
        let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
        let lines = file.split(|&byte| byte == b'\n').flat_map(|line| {
            line.strip_suffix(b"\r")
                .unwrap_or(line)
                .split(|&byte| byte == b'\r')
        });
        for (number, line) in (1..).zip(lines) {
            // A comment may be in any 8-bit encoding. A NUL means UTF-16, or no text at all.
            let words = line.split(|&byte| byte == b'#').next().unwrap_or(line);
            let words = core::str::from_utf8(words)
                .ok()
                .filter(|_| !line.contains(&0))
                .ok_or(FileError::NotText(number))?;
            for word in words.split_whitespace() {
                self.add_word(word, origin)
                    .map_err(|cause| FileError::Word(number, cause))?;
            }
        }
        Ok(())
    }
}
