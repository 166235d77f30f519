//! Full-text queries on the index.

use std::collections::HashMap;

use anyhow::Result;

use super::index::{self, Comparison, Entry, Index, OnProgress, prose};
use crate::format::query::Query;

pub struct Hit {
    pub entry: Entry,
    pub snippet: String,
    pub is_in_digression: bool,
}

/// By the key of each session that matches, with its message's id. One that matches by its labels alone has neither.
type Snippets = HashMap<i64, Option<(u32, String)>>;

impl Index {
    /// Catches up with the journals, and returns the hits among the sessions that are wanted, last used first.
    pub fn search(
        &mut self,
        query: &Query,
        is_wanted: impl Fn(&Entry) -> bool,
        progress: OnProgress,
    ) -> Result<Vec<Hit>> {
        let is_candidate = |entry: &Entry| index::is_shown(entry) && is_wanted(entry);
        // Few journals have changed as a rule, so the search need not wait to learn which.
        let mut snippets = Snippets::new();
        let Comparison { current, backlog } = self.compare_with_journals(true, |stored| {
            snippets = self.snippets(query, stored.iter().filter(|entry| is_candidate(entry)))?;
            Ok(())
        })?;
        let mut hits = with_snippets(current, snippets);

        let mut changed = self.catch_up(backlog, true, progress)?;
        changed.retain(is_candidate);
        hits.extend(self.hits(query, changed)?);
        hits.sort_by_cached_key(|hit| index::last_used_first(&hit.entry));
        Ok(hits)
    }

    /// Those of `entries` that match, in the same order.
    pub fn hits(&self, query: &Query, entries: Vec<Entry>) -> Result<Vec<Hit>> {
        let snippets = self.snippets(query, &entries)?;
        Ok(with_snippets(entries, snippets))
    }

    /// The entries that match, each with the rowid of a message that does.
    pub fn matching<'a>(
        &self,
        query: &Query,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Result<Vec<(&'a Entry, Option<i64>)>> {
        let mut found: Vec<_> = entries.into_iter().map(|entry| (entry, None)).collect();
        for word in &query.words {
            if found.is_empty() {
                break;
            }
            let first_rows = prose::first_rows_with(&self.db, &word.text)?;
            found.retain_mut(|(entry, rowid)| {
                let row_with_word = first_rows.get(&entry.key).copied();
                *rowid = rowid.or(row_with_word);
                row_with_word.is_some() || word.is_in_labels(&entry.name, entry.title())
            });
        }
        Ok(found)
    }

    fn snippets<'a>(&self, query: &Query, entries: impl IntoIterator<Item = &'a Entry>) -> Result<Snippets> {
        // So that another process cannot delete a row between finding and reading it.
        let _reading = self.db.unchecked_transaction()?;
        let found = self.matching(query, entries)?;
        let mut snippets = Snippets::with_capacity(found.len());
        let mut rowids = Vec::new();
        for (entry, rowid) in found {
            if let Some(rowid) = rowid {
                rowids.push(rowid);
            } else {
                snippets.insert(entry.key, None);
            }
        }
        prose::read_texts(&self.db, rowids, |rowid, text| {
            snippets.insert(prose::session_key(rowid), Some((prose::node(rowid), query.snippet(text))));
        })?;
        Ok(snippets)
    }
}

fn with_snippets(entries: Vec<Entry>, mut snippets: Snippets) -> Vec<Hit> {
    let mut hits = Vec::with_capacity(snippets.len());
    for entry in entries {
        if let Some(found) = snippets.remove(&entry.key) {
            let is_in_digression = found.as_ref().is_some_and(|(node, _)| entry.has_in_digression(*node));
            hits.push(Hit { entry, snippet: found.map(|(_, snippet)| snippet).unwrap_or_default(), is_in_digression });
        }
    }
    hits
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::json;

    use super::*;

    /// The snippet, if `words` find a session named `notes` whose only message is `message`.
    fn find(words: &str, message: &str) -> Option<String> {
        let index = Index::open(None, Default::default()).unwrap();
        let mut entry = Entry::default();
        entry.name = "notes".into();
        prose::insert(&index.db, entry.key, 1, message).unwrap();
        index.hits(&Query::new(words), vec![entry]).unwrap().pop().map(|hit| hit.snippet)
    }

    #[test]
    fn a_word_is_found_as_a_person_would_expect() {
        let cases = [
            ("PARSE", "the parser", true),
            ("arser", "the parser", false),
            ("cafe", "a café", true),
            ("two one", "one and two", true),
            ("one three", "one and two", false),
            ("note one", "one and two", true),
            ("c++", "I like C++.", true),
            ("c++", "I like C.", false),
            ("c#", "c and #", false),
            ("=>", "a => b", true),
            ("=>", "a = b > c", false),
            ("a.rs", "see a.rs", true),
            ("東京", "明日は東京へ行く", true),
            ("京東", "明日は東京へ行く", false),
            ("\"one", "one", true),
            ("one OR two", "one", false),
            ("text:one", "one", false),
        ];
        for (words, message, is_found) in cases {
            assert_eq!(find(words, message).is_some(), is_found, "`{words}` in `{message}`");
        }
    }

    #[test]
    fn a_search_sees_journals_that_came_changed_or_went_and_reports_long_work() {
        let folder = tempfile::tempdir().unwrap();
        let write = |id: &str, at: u64, text: &str| {
            let header =
                json!({"digress": 1, "id": id, "name": id, "project": "/", "created": at, "model": {"id": "a:b"}});
            let message = json!({"role": "user", "parts": [{"text": text}]});
            let say = json!({"id": 1, "parent": null, "frame": 0, "message": message});
            let record = json!({"at": at, "changes": [{"say": say}]});
            std::fs::write(folder.path().join(format!("{id}.jsonl")), format!("{header}\n{record}\n")).unwrap();
        };
        let mut index = Index::open(None, folder.path().into()).unwrap();
        let has_reported = Cell::new(false);
        let mut search = || {
            let hits =
                index.search(&Query::new("needle"), |entry| entry.id != "unwanted", &|_, _| has_reported.set(true));
            hits.unwrap().into_iter().map(|hit| hit.entry.id).collect::<Vec<_>>()
        };
        for (at, id) in (2..).zip(["kept", "changed", "gone", "unwanted"]) {
            write(id, at, "needle");
        }
        assert_eq!(search(), ["gone", "changed", "kept"]);
        assert!(!has_reported.get());

        write("changed", 3, "hay");
        write("older", 1, &format!("needle{}", " ".repeat(5_000_000)));
        write("newer", 9, "needle");
        std::fs::remove_file(folder.path().join("gone.jsonl")).unwrap();
        assert_eq!(search(), ["newer", "kept", "older"]);
        assert!(has_reported.take());

        assert_eq!(search(), ["newer", "kept", "older"]);
        assert!(!has_reported.get());
    }

    #[test]
    fn a_snippet_is_one_line_around_the_word() {
        let cases = [
            ("two", "one\n\ntwo".into(), "one two".into()),
            ("東京", "明日は東京へ".into(), "明日は東京へ".into()),
            ("notes", "one".into(), String::new()),
            ("two", format!("{} two", "é".repeat(50)), format!("…{} two", "é".repeat(30))),
            ("two", format!("two {}", "é".repeat(100)), format!("two {}…", "é".repeat(85))),
        ];
        for (words, message, snippet) in cases {
            assert_eq!(find(words, &message), Some(snippet));
        }
    }
}
