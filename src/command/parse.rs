//! A line into an [`Input`]. grammar/commands.ebnf describes the same language.

use anyhow::{Result, anyhow};

use super::arguments::{Argument, Form, Values};
use super::table::{self, Row};
use super::{Command, Input, lex};
use crate::words;

const BLOCK_MARK: &str = "\"\"\"";

/// What is wrong, and the rest of the line from where it is.
type Fault<'a> = (&'a str, String);

/// Splits off a word at the first space.
pub(super) fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

pub fn is_command(line: &str) -> bool {
    line.strip_prefix('/').is_some_and(|rest| rest.starts_with('#') || !first_word(rest).0.contains('/'))
}

pub fn parse<'m>(line: &str, macros: impl IntoIterator<Item = &'m String>) -> Result<Input> {
    if line.trim().is_empty() || line.starts_with("/#") {
        return Ok(Input::Nothing);
    }
    if !is_command(line) {
        return Ok(Input::Message(line.strip_prefix('/').filter(|rest| rest.starts_with('/')).unwrap_or(line).into()));
    }
    let macros: Vec<&str> = macros.into_iter().map(String::as_str).collect();
    let (name, rest) = first_word(&line[1..]);
    let parsed = match macros.iter().find(|known| known.eq_ignore_ascii_case(name)) {
        Some(known) if rest.is_empty() => Ok(Input::Macro((*known).into())),
        Some(known) => Err((rest, format!("the macro /{known} takes no arguments"))),
        None => row(&line[1..], &macros).and_then(|(row, rest)| arguments(row, rest)).map(Input::Command),
    };
    parsed.map_err(|(rest, cause)| anyhow!("column {}: {cause}", line[..line.len() - rest.len()].chars().count() + 1))
}

/// The command that `text` starts with, and what follows its name.
pub(super) fn row<'a>(text: &'a str, macros: &[&str]) -> Result<(&'static Row, &'a str), Fault<'a>> {
    let (first, rest) = first_word(text);
    let (second, after) = first_word(rest);
    let choices = table::second_words(first);
    match (table::find(&format!("{first} {}", if second.is_empty() { "ls" } else { second })), table::find(first)) {
        (Some(row), _) => Ok((row, after)),
        (_, Some(row)) if choices.is_empty() || rest.is_empty() => Ok((row, rest)),
        _ if !choices.is_empty() => {
            Err((rest, words::unknown(&format!("/{} command", first.to_lowercase()), second, choices)))
        }
        _ if table::find(&format!("session {first}")).is_some() => Err((
            text,
            format!(
                "unknown command `/{first}`; did you mean `/session {}`? /help lists the choices",
                first.to_lowercase()
            ),
        )),
        _ => Err((
            text,
            words::unknown(
                "command",
                &format!("/{first}"),
                table::first_words().iter().chain(macros).map(|name| format!("/{name}")),
            ),
        )),
    }
}

fn arguments<'a>(row: &Row, mut rest: &'a str) -> Result<Command, Fault<'a>> {
    let mut values = Values::default();
    while !rest.is_empty() {
        let next = row
            .arguments
            .iter()
            .find(|argument| !argument.is_keyed() && (argument.form == Form::Words || !values.has(argument.name)));
        let lacks_key = row
            .arguments
            .iter()
            .any(|argument| argument.is_keyed() && argument.is_required && !values.has(argument.name));
        let keys: Vec<_> =
            row.arguments.iter().filter(|argument| argument.is_keyed()).map(|argument| argument.name).collect();
        let after = match (lex::key(rest).ok(), next) {
            (_, Some(text)) if text.form == Form::Text && !lacks_key => {
                values.given.push((text.name, vec![rest.into()]));
                ""
            }
            (Some((after, key)), Some(pairs)) if pairs.form == Form::Pairs => {
                let (after, value) = word(after)?;
                values.pairs.push((key.into(), value));
                after
            }
            (Some((after, key)), _) if !keys.is_empty() => {
                let argument = row.key(key).ok_or_else(|| (rest, words::unknown("key", key, &keys)))?;
                if values.has(argument.name) {
                    return Err((rest, format!("{} is given twice", argument.name)));
                }
                take(argument, after, &mut values)?
            }
            (_, Some(argument)) if matches!(argument.form, Form::Word | Form::Words) => {
                take(argument, rest, &mut values)?
            }
            (_, Some(text)) if text.form == Form::Text => break,
            _ => {
                return Err((
                    rest,
                    format!(
                        "`{}` is not expected here. Usage: {}",
                        crate::session::one_line(first_word(rest).0, 40),
                        row.usage()
                    ),
                ));
            }
        };
        rest = after.trim_start();
    }
    match row.arguments.iter().find(|argument| argument.is_required && !values.has(argument.name)) {
        Some(missing) => Err((rest, format!("{} is missing. Usage: {}", missing.usage(), row.usage()))),
        None => Ok((row.build)(values)),
    }
}

/// Reads one argument's value, and returns what follows it.
fn take<'a>(argument: &Argument, input: &'a str, values: &mut Values) -> Result<&'a str, Fault<'a>> {
    let (after, words) = if argument.form == Form::List && input.starts_with('[') {
        lex::list(input).map_err(|_| (input, "this list, or a quote in it, is not closed".to_owned()))?
    } else {
        word(input).map(|(after, word)| (after, vec![word]))?
    };
    let checked = words
        .into_iter()
        .map(|word| argument.check(word))
        .collect::<Result<Vec<_>, _>>()
        .map_err(|cause| (input, cause))?;
    if checked.is_empty() {
        return Err((input, format!("{} is empty", argument.name)));
    }
    values.given.push((argument.name, checked));
    Ok(after)
}

fn word(input: &str) -> Result<(&str, String), Fault<'_>> {
    let (after, word) = lex::word(input).unwrap_or((input, String::new()));
    match after.chars().next() {
        Some('\\') => Err((after, "a backslash ends the line".into())),
        Some(quote @ ('"' | '\'')) => Err((after, format!("this {quote} is not closed"))),
        _ => Ok((after, word)),
    }
}

/// Gathers the lines between two `"""` lines into one message.
#[derive(Default)]
pub struct Blocks {
    open: Option<Vec<String>>,
}

impl Blocks {
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Drops what the open block holds so far.
    pub fn forget_lines(&mut self) {
        if let Some(lines) = &mut self.open {
            lines.clear();
        }
    }

    /// `None` if the line has nothing to do with a block.
    pub fn take(&mut self, line: &str) -> Option<Input> {
        match (line.trim() == BLOCK_MARK, self.open.take()) {
            (false, None) => return None,
            (true, None) => self.open = Some(Vec::new()),
            (true, Some(lines)) if lines.iter().all(|line| line.trim().is_empty()) => {}
            (true, Some(lines)) => return Some(Input::Message(lines.join("\n"))),
            (false, Some(lines)) => self.open.insert(lines).push(line.into()),
        }
        Some(Input::Nothing)
    }
}
