//! A line into an [`Input`]. grammar/commands.ebnf describes the same language.

use anyhow::{Result, anyhow};

use super::arguments::{Argument, Form, Values};
use super::input::{Command, Input, MacroCall};
use super::lex::{self, first_word};
use super::macros::MacroValues;
use super::spec::CommandSpec;
use super::table;
use crate::format::words;

/// How much of an unexpected word an error quotes.
const LONGEST_QUOTE: usize = 40;

pub(super) struct Fault<'a> {
    /// The rest of the line, from where it is wrong.
    rest: &'a str,
    cause: String,
}

fn fault<T>(rest: &str, cause: impl Into<String>) -> Result<T, Fault<'_>> {
    Err(Fault { rest, cause: cause.into() })
}

pub fn is_command(line: &str) -> bool {
    line.strip_prefix('/').is_some_and(|rest| rest.starts_with('#') || !first_word(rest).0.contains('/'))
}

pub fn parse<'m>(line: &str, macros: impl IntoIterator<Item = &'m String>) -> Result<Input> {
    parse_step(line, macros, &MacroValues::default())
}

/// A macro's line is parsed first, and `filling` then goes into its values. So an argument can add no command, key or word.
pub fn parse_step<'m>(
    line: &str,
    macros: impl IntoIterator<Item = &'m String>,
    filling: &MacroValues,
) -> Result<Input> {
    if line.trim().is_empty() || line.starts_with("/#") {
        return Ok(Input::Nothing);
    }
    if !is_command(line) {
        let unescaped = if line.starts_with("//") { &line[1..] } else { line };
        let text = filling.fill(unescaped);
        return Ok(if text.trim().is_empty() { Input::Nothing } else { Input::Message(text) });
    }
    let macros: Vec<&str> = macros.into_iter().map(String::as_str).collect();
    after_slash(&line[1..], &macros, filling).map_err(|Fault { rest, cause }| {
        let column = line[..line.len() - rest.len()].chars().count() + 1;
        anyhow!("column {column}: {cause}")
    })
}

fn after_slash<'a>(text: &'a str, macros: &[&str], filling: &MacroValues) -> Result<Input, Fault<'a>> {
    let (name, rest) = first_word(text);
    match macros.iter().find(|known| known.eq_ignore_ascii_case(name)) {
        Some(known) => Ok(Input::Macro(MacroCall { name: (*known).into(), arguments: rest.into() })),
        None => {
            let (spec, rest) = spec(text, macros)?;
            Ok(Input::Command(arguments(spec, rest, filling)?))
        }
    }
}

/// The command `name` with values that a program gave: its text or else its first word, and its keys.
pub fn with_values(name: &str, word: Option<String>, keys: Vec<(String, String)>) -> Result<Command, String> {
    let spec = table::find(name).ok_or_else(|| words::unknown("command", name, table::first_words()))?;
    let mut values = Values::default();
    if let Some(word) = word {
        let text = spec.arguments.iter().find(|argument| argument.form == Form::Text);
        let argument = text.or_else(|| spec.arguments.iter().find(|argument| !argument.is_keyed()));
        let argument = argument.ok_or_else(|| unexpected(&word, spec))?;
        values.given.push((argument.name, vec![argument.check(word)?]));
    }
    for (key, value) in keys {
        let argument = spec.key(&key).ok_or_else(|| words::unknown("key", &key, spec.keys()))?;
        // A word of the same name holds the key's short forms.
        let short = spec.arguments.iter().find(|other| other.name == argument.name && !other.is_keyed());
        let checked =
            short.and_then(|short| short.check(value.clone()).ok()).map_or_else(|| argument.check(value), Ok)?;
        values.given.push((argument.name, vec![checked]));
    }
    build(spec, values)
}

/// The command that `text` starts with, and what follows its name.
pub(super) fn spec<'a>(text: &'a str, macros: &[&str]) -> Result<(&'static CommandSpec, &'a str), Fault<'a>> {
    let (first, rest) = first_word(text);
    let (second, after_second) = first_word(rest);
    let second_or_default = if second.is_empty() { "ls" } else { second };
    if let Some(spec) = table::find(&format!("{first} {second_or_default}")) {
        return Ok((spec, after_second));
    }
    let family = table::second_words(first);
    if let Some(spec) =
        table::find(first).filter(|spec| family.is_empty() || rest.is_empty() || !spec.arguments.is_empty())
    {
        return Ok((spec, rest));
    }
    let name = first.to_lowercase();
    if !family.is_empty() {
        return fault(rest, words::unknown(&format!("/{name} command"), second, family));
    }
    if table::find(&format!("session {first}")).is_some() {
        return fault(
            text,
            format!("unknown command `/{first}`; did you mean `/session {name}`? /help lists the choices"),
        );
    }
    let choices = table::first_words().into_iter().chain(macros.iter().copied()).map(|name| format!("/{name}"));
    fault(text, words::unknown("command", &format!("/{first}"), choices))
}

fn arguments<'a>(spec: &CommandSpec, mut rest: &'a str, filling: &MacroValues) -> Result<Command, Fault<'a>> {
    let mut values = Values::default();
    while !rest.is_empty() {
        let Some(after) = next_argument(spec, rest, filling, &mut values)? else { break };
        rest = after.trim_start();
    }
    build(spec, values).map_err(|cause| Fault { rest, cause })
}

/// Returns what follows it, or `None` if the text has come before a key that it needs.
fn next_argument<'a>(
    spec: &CommandSpec,
    rest: &'a str,
    filling: &MacroValues,
    values: &mut Values,
) -> Result<Option<&'a str>, Fault<'a>> {
    let is_open = |argument: &&Argument| argument.form == Form::Words || !values.has(argument.name);
    let unkeyed = spec.arguments.iter().filter(|argument| !argument.is_keyed()).find(is_open);
    let lacks_key = spec.missing(values).any(Argument::is_keyed);
    let is_open_key = |(name, _): (&str, &str)| spec.key(name).is_some_and(|key| !values.has(key.name));
    // Where the text may be left out, a slip in a key must not be sent as text.
    let has_only_options = !spec.keys().is_empty() && spec.arguments.iter().all(|argument| !argument.is_required);
    let is_meant_as_key = first_word(rest).0.split_once('=').is_some_and(|pair| has_only_options || is_open_key(pair));
    let after = match (lex::key(rest).ok(), unkeyed) {
        (None, Some(text)) if text.form == Form::Text && is_meant_as_key => {
            let (name, _) = rest.split_once('=').expect("its first word has one");
            return fault(rest, words::unknown("key", name, spec.keys()));
        }
        (_, Some(text)) if text.form == Form::Text && !lacks_key && !is_meant_as_key => {
            let filled = filling.fill(rest);
            if !filled.trim().is_empty() {
                values.given.push((text.name, vec![filled]));
            }
            ""
        }
        (Some((after, key)), Some(pairs)) if pairs.form == Form::Pairs => {
            let (after, value) = word(after)?;
            values.pairs.push((key.into(), filling.fill(&value)));
            after
        }
        // A file may be called `year=2027.csv`.
        (Some((_, key)), Some(words)) if words.form == Form::Words && spec.key(key).is_none() => {
            take(words, rest, filling, values)?
        }
        (Some((after, key)), _) if !spec.keys().is_empty() => match spec.key(key) {
            None => return fault(rest, words::unknown("key", key, spec.keys())),
            Some(argument) if values.has(argument.name) => {
                return fault(rest, format!("{} is given twice", argument.name));
            }
            Some(argument) => take(argument, after, filling, values)?,
        },
        (_, Some(argument)) if matches!(argument.form, Form::Word | Form::Words) => {
            take(argument, rest, filling, values)?
        }
        (_, Some(text)) if text.form == Form::Text => return Ok(None),
        _ => return fault(rest, unexpected(first_word(rest).0, spec)),
    };
    Ok(Some(after))
}

fn unexpected(word: &str, spec: &CommandSpec) -> String {
    format!("`{}` is not expected here. Usage: {}", crate::session::one_line(word, LONGEST_QUOTE), spec.usage())
}

fn build(spec: &CommandSpec, values: Values) -> Result<Command, String> {
    if let Some(missing) = spec.missing(&values).next() {
        return Err(format!("{} is missing. Usage: {}", missing.usage(), spec.usage()));
    }
    if let Some(alone) = spec.arguments.iter().find(|argument| argument.stands_alone && values.has(argument.name))
        && values.given.len() > 1
    {
        return Err(format!("{}= cannot go with another argument", alone.name));
    }
    Ok((spec.build)(values))
}

/// Reads one argument's value, and returns what follows it.
fn take<'a>(
    argument: &Argument,
    input: &'a str,
    filling: &MacroValues,
    values: &mut Values,
) -> Result<&'a str, Fault<'a>> {
    let (after, words) = if argument.form == Form::List && input.starts_with('[') {
        lex::list(input).or_else(|_| fault(input, "this list, or a quote in it, is not closed"))?
    } else {
        word(input).map(|(after, word)| (after, vec![word]))?
    };
    let takes_several = matches!(argument.form, Form::Words | Form::List);
    let fill = |word: &String| if takes_several { filling.fill_words(word) } else { vec![filling.fill(word)] };
    let words: Vec<String> = words.iter().flat_map(fill).collect();
    if words.is_empty() {
        return fault(input, format!("{} is empty", argument.name));
    }
    let checked: Result<Vec<_>, _> = words.into_iter().map(|word| argument.check(word)).collect();
    values.given.push((argument.name, checked.map_err(|cause| Fault { rest: input, cause })?));
    Ok(after)
}

fn word(input: &str) -> Result<(&str, String), Fault<'_>> {
    let (after, word) = lex::word(input).unwrap_or((input, String::new()));
    match after.chars().next() {
        Some('\\') => fault(after, "a backslash ends the line"),
        Some(quote @ ('"' | '\'')) => fault(after, format!("this {quote} is not closed")),
        _ => Ok((after, word)),
    }
}
