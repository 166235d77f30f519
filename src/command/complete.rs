//! Tab completion and hints.

use serde::{Deserialize, Serialize};

use super::arguments::{Argument, Form, ValueKind};
use super::lex::first_word;
use super::parse::{self, is_command};
use super::spec::CommandSpec;
use super::table;
use crate::session::one_line;

/// A hint must leave room for the prompt and the command.
const LONGEST_FAMILY_HINT: usize = 56;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    /// Where the text that the candidates replace begins.
    pub start: usize,
    pub candidates: Vec<String>,
}

/// Gives the values of a kind. For a path or a model, it needs the start that has been typed.
type Names<'a> = &'a dyn Fn(ValueKind, &str) -> Vec<String>;

/// Completes the end of `line`.
pub fn complete(line: &str, names: impl Fn(ValueKind, &str) -> Vec<String>) -> Completion {
    let mut completion = all_candidates(line, &names);
    let typed = line[completion.start..].to_lowercase();
    completion.candidates.retain(|candidate| candidate.to_lowercase().starts_with(&typed));
    // Or Tab would stop short of the space that `/session` needs.
    if completion.candidates.iter().any(|candidate| candidate == "/session ") {
        completion.candidates.retain(|candidate| candidate != "/sessions ");
    }
    completion
}

fn all_candidates(line: &str, names: Names) -> Completion {
    let is_break = |(index, c): &(usize, char)| c.is_whitespace() && !line[..*index].ends_with('\\');
    let start = line.char_indices().rfind(is_break).map_or(0, |(index, c)| index + c.len_utf8());
    let here = |candidates| Completion { start, candidates };
    if line.starts_with('!') && start > 0 {
        return here(values(ValueKind::Path, &line[start..], names));
    }
    if !is_command(line) {
        return here(Vec::new());
    }
    if start == 0 {
        let built_in = table::first_words().into_iter().map(str::to_owned);
        return here(built_in.chain(names(ValueKind::Command, "")).map(|name| format!("/{name} ")).collect());
    }
    let (before, typed) = line[1..].split_at(start - 1);
    if let (family, "") = first_word(before)
        && !table::second_words(family).is_empty()
        && !typed.contains('=')
    {
        return here(with_spaces(&table::second_words(family)));
    }
    let Ok((spec, given)) = parse::spec(before, &[]) else { return here(Vec::new()) };
    let Some(argument) = key_being_given(spec, line, typed) else {
        return here(next_arguments(spec, given, typed, names));
    };
    let start = start + typed.rfind('[').or(typed.find('=')).map_or(0, |index| index + 1);
    Completion { start, candidates: values(argument.kind, &line[start..], names) }
}

fn key_being_given(spec: &CommandSpec, line: &str, typed: &str) -> Option<&'static Argument> {
    let open_list = line.rsplit_once("=[").filter(|(_, inside)| !inside.contains(']'));
    let of_list = open_list.and_then(|(lead, _)| spec.key(lead.rsplit(' ').next()?));
    of_list.or_else(|| spec.key(typed.split_once('=')?.0))
}

/// The values of the next word, and the keys that are still open.
fn next_arguments(spec: &CommandSpec, given: &str, typed: &str, names: Names) -> Vec<String> {
    let position = given.split_whitespace().filter(|word| !word.contains('=')).count();
    let mut unkeyed = spec.arguments.iter().filter(|argument| !argument.is_keyed());
    let next = unkeyed.clone().nth(position).or_else(|| unkeyed.find(|argument| argument.form == Form::Words));
    let mut candidates = next.map_or(Vec::new(), |argument| values(argument.kind, typed, names));
    if next.is_some_and(|argument| argument.is_required && argument.form == Form::Word) {
        return candidates;
    }
    for argument in spec.arguments.iter().filter(|argument| argument.is_keyed()) {
        let key = format!("{}=", argument.name);
        if !given.contains(&key) {
            candidates.push(if argument.form == Form::List { key + "[" } else { key });
        }
    }
    candidates
}

fn values(kind: ValueKind, typed: &str, names: Names) -> Vec<String> {
    match kind {
        ValueKind::YesNo => with_spaces(&["yes", "no"]),
        ValueKind::YesNoOr(other) => with_spaces(&["yes", "no", other]),
        ValueKind::Choice(choices) => with_spaces(choices),
        ValueKind::NumberOrAll | ValueKind::Conversation => with_spaces(&["all"]),
        ValueKind::Command => with_spaces(&table::first_words()),
        _ => names(kind, &typed.replace('\\', "")).iter().map(|name| as_typed(name)).collect(),
    }
}

fn with_spaces(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| format!("{word} ")).collect()
}

/// Escaped, and followed by a space unless it is a folder or a provider.
pub fn as_typed(name: &str) -> String {
    let mut typed = String::new();
    for c in name.chars() {
        if " '\"\\".contains(c) {
            typed.push('\\');
        }
        typed.push(c);
    }
    if name.ends_with(['/', ':']) { typed } else { typed + " " }
}

/// What could follow `line`: the rest of the only possible word, or the command's arguments.
pub fn hint(line: &str, names: impl Fn(ValueKind, &str) -> Vec<String>) -> Option<String> {
    if !is_command(line) || line.contains('\n') {
        return None;
    }
    if !line.ends_with(' ') {
        let Completion { start, candidates } = complete(line, names);
        let [only] = &candidates[..] else { return None };
        return Some(only.get(line.len() - start..)?.trim_end().into());
    }
    let family = table::second_words(line[1..].trim());
    if !family.is_empty() {
        return Some(one_line(&family.join("|"), LONGEST_FAMILY_HINT));
    }
    let (spec, "") = parse::spec(&line[1..], &[]).ok()? else { return None };
    Some(spec.arguments.iter().map(Argument::usage).collect::<Vec<_>>().join(" "))
}
