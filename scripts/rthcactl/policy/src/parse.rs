// SPDX-License-Identifier: GPL-2.0

//! The syntax of one line.

use crate::{digits, quoted, Guid, Mask, Selector, Settings, Speeds};
use std::ops::RangeInclusive;
use Token::{Comma, Equals, Quoted, Word};

const PORT_NUMBERS: RangeInclusive<u8> = 1..=254;

/// Whom a line's settings are for.
pub(crate) enum Subject<'a> {
    Ports(Selector),
    Group(&'a str),
    Default,
}

pub(crate) enum Statement<'a> {
    Group(&'a str, Vec<Selector>),
    Rule(Vec<Subject<'a>>, Box<Settings>),
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    Quoted(&'a str),
    Equals,
    Comma,
}

fn tokens(mut rest: &str) -> Result<Vec<Token<'_>>, String> {
    let ends_word = |c: char| c.is_whitespace() || "#=,\"".contains(c);
    let mut tokens = Vec::new();
    loop {
        rest = rest.trim_start();
        let token;
        (token, rest) = match rest.chars().next() {
            None | Some('#') => return Ok(tokens),
            Some('=') => (Equals, &rest[1..]),
            Some(',') => (Comma, &rest[1..]),
            Some(quote @ ('"' | '\'')) => {
                let (text, after) = rest[1..].split_once(quote).ok_or("a quote is not closed")?;
                (Quoted(text), after)
            }
            Some(_) => {
                let (word, after) = rest.split_at(rest.find(ends_word).unwrap_or(rest.len()));
                (Word(word), after)
            }
        };
        tokens.push(token);
    }
}

/// Reads a line, unless it is blank or a comment.
pub(crate) fn statement(line: &str) -> Result<Option<Statement<'_>>, String> {
    if line.contains('\0') {
        return Err("not ASCII or UTF-8 text".into());
    }
    match tokens(line)?.as_slice() {
        [] => Ok(None),
        [Word(keyword), rest @ ..] if keyword.eq_ignore_ascii_case("group") => {
            group(rest).map(Some)
        }
        tokens => rule(tokens).map(Some),
    }
}

fn group<'a>(tokens: &[Token<'a>]) -> Result<Statement<'a>, String> {
    let [Word(name), Equals, members @ ..] = tokens else {
        return Err("a group is written: group NAME = PORT...".into());
    };
    if !name
        .chars()
        .all(|c| c.is_alphanumeric() || "_-.".contains(c))
    {
        return Err(format!(
            "a group's name has letters, digits, _, - and . only, not {}",
            quoted(name)
        ));
    }
    let (subjects, rest) = subjects(members)?;
    if let [token, ..] = rest {
        return Err(not_a_port(*token));
    }
    let members = subjects.into_iter().map(|subject| match subject {
        Subject::Ports(selector) => Ok(selector),
        _ => Err("a group holds ports only, not groups or the default"),
    });
    Ok(Statement::Group(name, members.collect::<Result<_, _>>()?))
}

fn rule<'a>(tokens: &[Token<'a>]) -> Result<Statement<'a>, String> {
    let (subjects, rest) = subjects(tokens)?;
    if subjects.is_empty() {
        return Err(not_a_port(rest.first().copied().unwrap_or(Comma)));
    }
    if let [.., Word(ports), Comma, Word(last)] = tokens {
        if rest.is_empty() && ports.contains('/') && digits(last, 10).is_some() {
            return Err(format!(
                "{} may be a port or a speed mask; add LinkSpeed=",
                quoted(last)
            ));
        }
    }
    Ok(Statement::Rule(subjects, Box::new(settings(rest)?)))
}

fn describe(token: Token<'_>) -> String {
    quoted(match token {
        Word(text) | Quoted(text) => text,
        Equals => "=",
        Comma => ",",
    })
}

fn not_a_port(token: Token<'_>) -> String {
    format!(
        "{} names no port; write a GUID such as 0x0002c90300001234, GUID/PORT, @GROUP or default",
        describe(token)
    )
}

/// Reads the ports at the start of `tokens`, and returns what follows them.
fn subjects<'a, 't>(
    mut tokens: &'t [Token<'a>],
) -> Result<(Vec<Subject<'a>>, &'t [Token<'a>]), String> {
    let mut subjects = Vec::new();
    loop {
        let word = match tokens {
            [Comma, rest @ ..] => {
                tokens = rest;
                continue;
            }
            [Word(word), ..] => *word,
            _ => break,
        };
        let (name, numbers) = word.split_once('/').unzip();
        let guid = Guid::parse(name.unwrap_or(word));
        subjects.push(match (guid, word.strip_prefix('@')) {
            (Some(guid), _) => Subject::Ports(Selector {
                guid,
                ports: numbers.map(port_range).transpose()?,
            }),
            (_, Some(group)) => Subject::Group(group),
            _ if word.eq_ignore_ascii_case("default") => Subject::Default,
            _ => break,
        });
        tokens = &tokens[1..];

        // GUID/1-4,7 goes on after the comma.
        while let (Some(guid), Some(_), [Comma, Word(more), rest @ ..]) = (guid, numbers, tokens) {
            if !more.chars().all(|c| c.is_ascii_digit() || c == '-') || Guid::parse(more).is_some()
            {
                break;
            }
            subjects.push(Subject::Ports(Selector {
                guid,
                ports: Some(port_range(more)?),
            }));
            tokens = rest;
        }
    }
    Ok((subjects, tokens))
}

fn port_range(text: &str) -> Result<RangeInclusive<u8>, String> {
    let number = |text| {
        u8::try_from(digits(text, 10)?)
            .ok()
            .filter(|port| PORT_NUMBERS.contains(port))
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (number(first), number(last)) {
        (Some(first), Some(last)) if first <= last => Ok(first..=last),
        _ => Err(format!(
            "{} is neither a port from 1 to 254 nor a rising range such as 1-12",
            quoted(text)
        )),
    }
}

fn settings(mut tokens: &[Token<'_>]) -> Result<Settings, String> {
    if tokens.is_empty() {
        return Ok(Settings {
            speed: Some(Speeds::ALL),
            ..Settings::default()
        });
    }
    let mut settings = Settings::default();
    loop {
        let one;
        (one, tokens) = match tokens {
            [] => return Ok(settings),
            [Comma, rest @ ..] => (Settings::default(), rest),
            [Word(name), Equals, Word(value) | Quoted(value), rest @ ..] => {
                (Settings::parse(name, value)?, rest)
            }
            [Word(name), Equals, ..] => return Err(format!("{} has no value", quoted(name))),
            [Word(mask), rest @ ..] if settings == Settings::default() => (short_form(mask)?, rest),
            [token, ..] => {
                return Err(format!(
                    "{} is not NAME=VALUE; ports come first, and a table needs quotes",
                    describe(*token)
                ))
            }
        };
        if let Some(name) = settings.clash(&one) {
            return Err(format!("{name} is given two values"));
        }
        settings = settings.or(&one);
    }
}

fn short_form(word: &str) -> Result<Settings, String> {
    if digits(word, 10).is_some() || Speeds::named(word).is_some() {
        return Settings::parse(Speeds::SETTING, word);
    }
    Settings::parse(Speeds::SETTING, word)
        .map_err(|_| format!("{} is not a port, a speed or NAME=VALUE", quoted(word)))
}
