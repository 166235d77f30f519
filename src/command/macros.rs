//! A macro's arguments: `{{1}}` is the first word, `{{name}}` the value of `name=`, and `{{rest}}` all that is left.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::{Captures, Regex};

use super::lex::{self, first_word};
use crate::session::one_line;

const REST: &str = "rest";
/// How much of an unexpected argument an error quotes.
const LONGEST_QUOTE: usize = 40;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{([1-9]|[A-Za-z][A-Za-z0-9_-]*)\}\}").expect("a valid pattern"));

/// The placeholders in a macro's lines.
#[derive(Default)]
struct Parameters<'a> {
    word_count: usize,
    keys: BTreeSet<&'a str>,
    has_rest: bool,
}

impl<'a> Parameters<'a> {
    fn of(lines: &'a [String]) -> Self {
        let mut parameters = Self::default();
        for line in lines.iter().filter(|line| line.contains("{{") && !line.starts_with("/#")) {
            for (_, [name]) in PLACEHOLDER.captures_iter(line).map(|found| found.extract()) {
                match name.parse::<usize>() {
                    Ok(number) => parameters.word_count = parameters.word_count.max(number),
                    Err(_) if name == REST => parameters.has_rest = true,
                    Err(_) => drop(parameters.keys.insert(name)),
                }
            }
        }
        parameters
    }
}

pub fn usage(name: &str, lines: &[String]) -> String {
    let parameters = Parameters::of(lines);
    let mut words = vec![format!("/{name}")];
    words.extend((0..parameters.word_count).map(|_| "WORD".into()));
    words.extend(parameters.keys.iter().map(|key| format!("{key}=VALUE")));
    words.extend(parameters.has_rest.then(|| "[TEXT]".into()));
    words.join(" ")
}

/// What one call gives each placeholder.
#[derive(Default)]
pub struct MacroValues {
    by_name: BTreeMap<String, String>,
    /// `{{rest}}` again, for a command that takes several words.
    rest_as_words: Vec<String>,
}

impl MacroValues {
    /// `callers` are the values of the macro whose line this call is.
    pub fn of_call(name: &str, lines: &[String], mut typed: &str, callers: &Self) -> Result<Self> {
        let parameters = Parameters::of(lines);
        let mut values = Self::default();
        let mut word_count = 0;
        let mut rest = String::new();
        while !typed.is_empty() {
            let key = lex::key(typed).ok().filter(|(_, key)| parameters.keys.contains(key));
            let key = key.filter(|(_, key)| !values.by_name.contains_key(*key));
            let (after, word) = next_word(key.map_or(typed, |(value, _)| value));
            if let Some((_, key)) = key {
                values.by_name.insert(key.into(), callers.fill(&word));
            } else if word_count < parameters.word_count {
                word_count += 1;
                values.by_name.insert(word_count.to_string(), callers.fill(&word));
            } else {
                rest += &typed[..typed.len() - after.len()];
                values.rest_as_words.extend(callers.fill_words(&word));
            }
            typed = after;
        }
        let rest = callers.fill(rest.trim_end());
        let usage = || usage(name, lines);
        let quoted = one_line(&rest, LONGEST_QUOTE);
        ensure!(parameters.has_rest || rest.is_empty(), "`{quoted}` is not expected here. Usage: {}", usage());
        ensure!(word_count == parameters.word_count, "a word is missing. Usage: {}", usage());
        if let Some(key) = parameters.keys.iter().find(|key| !values.by_name.contains_key(**key)) {
            bail!("{key}= is missing. Usage: {}", usage());
        }
        if parameters.has_rest {
            values.by_name.insert(REST.into(), rest);
        }
        Ok(values)
    }

    /// In one pass, so that a placeholder inside a value stays text.
    pub fn fill(&self, text: &str) -> String {
        if self.by_name.is_empty() {
            return text.into();
        }
        let value = |found: &Captures| self.by_name.get(&found[1]).map_or(&found[0], String::as_str).to_owned();
        PLACEHOLDER.replace_all(text, value).into()
    }

    /// The same, but `{{rest}}` by itself gives each of its words.
    pub fn fill_words(&self, word: &str) -> Vec<String> {
        let is_rest = word == "{{rest}}" && self.by_name.contains_key(REST);
        if is_rest { self.rest_as_words.clone() } else { vec![self.fill(word)] }
    }
}

/// What follows the word and its spaces, and the word. Only a quote at its start counts, since prose has apostrophes.
fn next_word(text: &str) -> (&str, String) {
    let (bare, after_bare) = first_word(text);
    let is_quoted = text.starts_with(['"', '\'']) || bare.ends_with('\\');
    match lex::word(text) {
        Ok((after, word)) if is_quoted && first_word(after).0.is_empty() => (after.trim_start(), word),
        _ => (after_bare, bare.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(line: &str, typed: &str) -> String {
        let values = MacroValues::of_call("m", &[line.into()], typed, &MacroValues::default());
        values.map_or_else(|error| error.to_string(), |values| values.fill(line))
    }

    #[test]
    fn words_keys_and_the_rest_go_to_their_places() {
        let line = "{{1}}|{{to}}|{{rest}}";
        let cases = [
            ("monads to=children briefly", "monads|children|briefly"),
            ("to='small ones' \"two words\"", "two words|small ones|"),
            ("it's to=b what's  x=1, \"it\"?", "it's|b|what's  x=1, \"it\"?"),
            ("a first\n  second to=b", "a|b|first\n  second"),
            ("{{to}} to={{1}} {{rest}}", "{{to}}|{{1}}|{{rest}}"),
            ("to=b", "a word is missing. Usage: /m WORD to=VALUE [TEXT]"),
            ("a", "to= is missing. Usage: /m WORD to=VALUE [TEXT]"),
        ];
        for (typed, expected) in cases {
            assert_eq!(filled(line, typed), expected);
        }
        assert_eq!(filled("{{ a }} {{0}}", ""), "{{ a }} {{0}}");
        assert_eq!(filled("{{1}}", "a b"), "`b` is not expected here. Usage: /m WORD");
    }
}
