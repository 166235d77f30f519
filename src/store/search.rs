//! Full-text queries on the index.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::Result;
use regex::{Regex, RegexBuilder};
use rusqlite::params;

use super::index::{Entry, Index};
use crate::session::one_line;

/// SQLite's tokenizer takes this invisible character as the end of a word.
const SEPARATOR: char = '\u{200b}';

/// Thai, Lao, Hangul, kana and ideographs: scripts whose words are not set off by spaces.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}')
}

/// Makes each such character a word, so that a phrase query finds any run of them.
pub(super) fn separate_ideographs(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut separated = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unspaced(c) { separated.extend([SEPARATOR, c, SEPARATOR]) } else { separated.push(c) }
    }
    separated.into()
}

/// Words that must all occur in a session: in its name, its title or its messages.
pub struct Query {
    words: Vec<(String, Regex)>,
}

pub struct Hit {
    pub entry: Entry,
    pub snippet: String,
}

impl Query {
    pub fn new(text: &str) -> Self {
        let word = |word: &str| {
            Some((word.to_owned(), RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build().ok()?))
        };
        Self { words: text.split_whitespace().filter_map(word).collect() }
    }

    pub fn matches_text(&self, text: &str) -> bool {
        self.words.iter().all(|(_, pattern)| pattern.is_match(text))
    }

    pub fn matches_labels(&self, entry: &Entry) -> bool {
        self.words.iter().all(|(_, pattern)| is_labelled(entry, pattern))
    }

    fn snippet(&self, text: &str) -> String {
        let text = if text.is_ascii() { Cow::Borrowed(text) } else { text.replace(SEPARATOR, "").into() };
        let found = self.words.iter().find_map(|(_, pattern)| pattern.find(&text)).map_or(0, |found| found.start());
        let start = text[..found].char_indices().nth_back(30).map_or(0, |(index, _)| index);
        format!("{}{}", if start > 0 { "…" } else { "" }, one_line(&text[start..], 90))
    }
}

fn is_labelled(entry: &Entry, pattern: &Regex) -> bool {
    pattern.is_match(&entry.name) || pattern.is_match(entry.title())
}

impl Index {
    /// The entries that match, each with the rowid of a message that does.
    pub fn matching<'a>(&self, query: &Query, entries: &'a [Entry]) -> Result<Vec<(&'a Entry, Option<i64>)>> {
        let mut found: Vec<_> = entries.iter().map(|entry| (entry, None)).collect();
        for (word, pattern) in &query.words {
            let rows = self.rows_with(word)?;
            found.retain_mut(|(entry, row)| {
                let here = rows.get(&entry.key).copied();
                *row = row.or(here);
                here.is_some() || is_labelled(entry, pattern)
            });
        }
        Ok(found)
    }

    /// For each session whose messages hold `word`, the rowid of the first that does.
    fn rows_with(&self, word: &str) -> Result<HashMap<i64, i64>> {
        let word_in_index = separate_ideographs(word);
        // Quoted, so that no character is FTS5 syntax. A word may be the start of a longer one.
        let prefix = if word.ends_with(char::is_alphanumeric) { "*" } else { "" };
        let phrase = format!("\"{}\"{prefix}", word_in_index.replace('"', "\"\"").replace('\0', " "));
        let literal = word_in_index.to_ascii_lowercase();
        // The tokenizer drops symbols, which alone tell `c++` from `c`.
        let (condition, values) = match (word.contains(char::is_alphanumeric), word.contains(['+', '#'])) {
            (true, false) => ("prose MATCH ?", params![phrase]),
            (true, true) => ("prose MATCH ? AND instr(lower(text), ?)", params![phrase, literal]),
            (false, _) => ("instr(text, ?)", params![literal]),
        };
        let mut statement = self.db.prepare_cached(&format!("SELECT rowid FROM prose WHERE {condition}"))?;
        let (mut rows, mut first, mut previous) = (statement.query(values)?, HashMap::new(), 0);
        while let Some(row) = rows.next()? {
            let rowid: i64 = row.get(0)?;
            if std::mem::replace(&mut previous, rowid >> 32) != rowid >> 32 {
                first.insert(rowid >> 32, rowid);
            }
        }
        Ok(first)
    }

    pub fn hits(&self, query: &Query, entries: Vec<Entry>) -> Result<Vec<Hit>> {
        // One transaction, or SQLite would lock and check the file for each snippet.
        let _reading = self.db.unchecked_transaction()?;
        let mut text_of = self.db.prepare_cached("SELECT c0 FROM prose_content WHERE id = ?")?;
        let mut found: Vec<_> =
            self.matching(query, &entries)?.into_iter().map(|(entry, row)| (entry.key, row)).collect();
        // In the table's own order, which reads each page once.
        found.sort_unstable();
        let snippet = |(key, row): (i64, Option<i64>)| {
            let snippet = row.map(|row| text_of.query_row([row], |row| Ok(query.snippet(row.get_ref(0)?.as_str()?))));
            Ok((key, snippet.transpose()?.unwrap_or_default()))
        };
        let mut snippets = found.into_iter().map(snippet).collect::<Result<HashMap<_, _>>>()?;
        Ok(entries.into_iter().filter_map(|entry| Some(Hit { snippet: snippets.remove(&entry.key)?, entry })).collect())
    }
}
