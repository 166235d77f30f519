//! Tab completion and hints.

use super::arguments::{Form, Kind};
use super::parse::{first_word, is_command, row};
use super::table;

#[derive(Debug, PartialEq)]
pub struct Completion {
    /// Where the text that the candidates replace begins.
    pub start: usize,
    pub candidates: Vec<String>,
}

/// Completes the end of `line`. `names` gives the values of a kind; for a path it is given the start typed so far.
pub fn complete(line: &str, names: impl Fn(Kind, &str) -> Vec<String>) -> Completion {
    let is_break = |(index, c): &(usize, char)| c.is_whitespace() && !line[..*index].ends_with('\\');
    let mut start = line.char_indices().rfind(is_break).map_or(0, |(index, c)| index + c.len_utf8());
    let (before, typed) = line.split_at(start);
    let spaced = |words: Vec<&str>| words.iter().map(|word| format!("{word} ")).collect::<Vec<_>>();
    let values = |kind, typed: &str| match kind {
        Kind::YesNo => spaced(vec!["yes", "no"]),
        Kind::Choice(choices) => spaced(choices.to_vec()),
        Kind::Command => spaced(table::first_words()),
        _ => {
            let escape = |name: String| {
                name.chars()
                    .flat_map(|c| " '\"\\".contains(c).then_some('\\').into_iter().chain([c]))
                    .collect::<String>()
            };
            names(kind, &typed.replace('\\', ""))
                .into_iter()
                .map(escape)
                .map(|name| if name.ends_with(['/', ':']) { name } else { name + " " })
                .collect()
        }
    };
    let mut candidates = Vec::new();
    if !is_command(line) {
        return Completion { start, candidates };
    } else if before.is_empty() {
        candidates.extend(
            table::first_words()
                .into_iter()
                .map(str::to_owned)
                .chain(names(Kind::Command, ""))
                .map(|name| format!("/{name} ")),
        );
    } else if let (family, "") = first_word(&before[1..])
        && !table::second_words(family).is_empty()
    {
        candidates = spaced(table::second_words(family));
    } else if let Ok((row, given)) = row(&before[1..], &[]) {
        let open_list = line
            .rsplit_once("=[")
            .filter(|(_, inside)| !inside.contains(']'))
            .and_then(|(lead, _)| row.key(lead.rsplit(' ').next()?));
        if let Some(argument) = open_list.or_else(|| row.key(typed.split_once('=')?.0)) {
            start += typed.rfind('[').or(typed.find('=')).map_or(0, |index| index + 1);
            candidates = values(argument.kind, &line[start..]);
        } else {
            let position = given.split_whitespace().filter(|word| !word.contains('=')).count();
            let mut positional = row.arguments.iter().filter(|argument| !argument.is_keyed());
            let next =
                positional.clone().nth(position).or_else(|| positional.find(|argument| argument.form == Form::Words));
            candidates.extend(next.into_iter().flat_map(|argument| values(argument.kind, typed)));
            if !next.is_some_and(|argument| argument.is_required && argument.form == Form::Word) {
                let unused = row
                    .arguments
                    .iter()
                    .filter(|argument| argument.is_keyed() && !given.contains(&format!("{}=", argument.name)));
                candidates.extend(unused.map(|argument| {
                    format!("{}={}", argument.name, if argument.form == Form::List { "[" } else { "" })
                }));
            }
        }
    }
    let typed = line[start..].to_lowercase();
    candidates.retain(|candidate| candidate.to_lowercase().starts_with(&typed));
    Completion { start, candidates }
}

/// What could follow `line`: the rest of the only possible word, or the command's arguments.
pub fn hint(line: &str, names: impl Fn(Kind, &str) -> Vec<String>) -> Option<String> {
    if !is_command(line) || line.contains('\n') {
        return None;
    }
    if line.ends_with(' ') {
        let family = table::second_words(line[1..].trim());
        let arguments = || {
            row(&line[1..], &[])
                .ok()
                .filter(|(_, given)| given.is_empty())
                .map(|(row, _)| row.arguments.iter().map(|argument| argument.usage()).collect::<Vec<_>>().join(" "))
        };
        return if family.is_empty() { arguments() } else { Some(crate::session::one_line(&family.join("|"), 56)) };
    }
    let Completion { start, candidates } = complete(line, names);
    let [only] = &candidates[..] else { return None };
    Some(only.get(line.len() - start..)?.trim_end().into())
}
