//! edit_file: replaces exact text in one file.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use crate::os::files::{self, with_line_feeds};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, boolean_schema, object_schema, path_schema, string_schema};
use crate::tool::edit::{self, Edit, approve_reading};
use crate::tool::nearest;
use crate::tool::refusal::Refusal;

/// More would bury the advice that follows them.
const MOST_LISTED: usize = 20;

#[derive(Deserialize)]
pub struct EditFile {
    path: String,
    old: String,
    new: String,
    all: Option<bool>,
}

impl Tool for EditFile {
    const NAME: &str = "edit_file";
    const TOOLSET: &str = edit::TOOLSET;
    const DESCRIPTION: &str = "Replace exact text in a file.";

    type Action = Edit;

    fn parameters() -> Value {
        let properties = json!({
            "path": path_schema(),
            "old": string_schema("The text as it stands, with enough around it to be unique"),
            "new": string_schema("What takes its place"),
            "all": boolean_schema("Replace it wherever it stands"),
        });
        object_schema(properties, &["path", "old", "new"])
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<Edit, Refusal> {
        if self.old.is_empty() {
            return Err(Refusal::invalid_arguments("`old` is empty; write_file creates a file"));
        }
        let file = context.workspace.locate(&self.path)?;
        approve_reading(Self::NAME, &file, context).await?;
        let mut write = context.workspace.unchanged(&self.path)?;
        let before = write.before.as_deref().with_context(|| format!("{} does not exist", self.path))?;
        let after = replace(before, self.old, self.new, self.all == Some(true));
        write.after = Some(after.with_context(|| format!("{} is not changed", self.path))?);
        Edit::new(vec![write], vec![file], &[], context)
    }
}

/// A line end matches either kind, and the new lines get the kind of those that they replace.
fn replace(text: &str, old: String, new: String, everywhere: bool) -> Result<String> {
    let old = with_line_feeds(old);
    let new = with_line_feeds(new);
    ensure!(old != new, "`old` and `new` are the same");
    let plain = with_line_feeds(text.into());
    // Where in `plain` the line feeds are that have lost a carriage return.
    let shortened: Vec<usize> = text.match_indices("\r\n").enumerate().map(|(lost, (index, _))| index - lost).collect();
    let in_text = |offset: usize| offset + shortened.partition_point(|feed| *feed < offset);

    let feeds: Vec<usize> = plain.match_indices('\n').map(|(index, _)| index).collect();
    let new_with_returns = new.replace('\n', "\r\n");
    let mut edited = String::with_capacity(text.len());
    let mut copied_to = 0;
    for Range { start, end } in find(&plain, &old, everywhere)? {
        let nearest_feed = feeds.get(feeds.partition_point(|feed| *feed < start)).or(feeds.last());
        let has_returns = nearest_feed.is_some_and(|feed| shortened.binary_search(feed).is_ok());
        edited.push_str(&text[copied_to..in_text(start)]);
        edited.push_str(if has_returns { &new_with_returns } else { &new });
        copied_to = in_text(end);
    }
    Ok(edited + &text[copied_to..])
}

fn find(text: &str, old: &str, everywhere: bool) -> Result<Vec<Range<usize>>> {
    // A model cannot see whether `é` is one character or two.
    let in_either_form = |c: char| {
        if c.nfd().eq([c]) {
            regex::escape(&c.to_string())
        } else {
            format!("(?:{c}|{})", regex::escape(&c.nfd().to_string()))
        }
    };
    let mut forms = vec![regex::escape(old), old.nfc().map(in_either_form).collect()];
    forms.dedup();
    let pattern = RegexBuilder::new(&forms.join("|")).size_limit(usize::MAX).build()?;
    let mut places: Vec<Range<usize>> = pattern.find_iter(text).map(|found| found.range()).collect();
    if places.is_empty() {
        let lines: Vec<&str> = text.lines().collect();
        bail!("it does not hold `old`. {}", nearest::describe(&lines, &Vec::from_iter(old.lines())));
    }
    if everywhere {
        return Ok(places);
    }
    if let [only] = &places[..] {
        // A second place may overlap the first.
        let next = text.ceil_char_boundary(only.start + 1);
        places.extend(pattern.find_at(text, next).map(|found| found.range()));
    }
    let lines = places.iter().take(MOST_LISTED).map(|place| files::line_at(text, place.start).to_string());
    ensure!(
        places.len() == 1,
        "it holds `old` {} times, at lines {}; add the text around the one that is meant, or set `all`",
        places.len(),
        lines.collect::<Vec<_>>().join(", ")
    );
    Ok(places)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_text_that_is_named_changes() {
        let cases = [
            ("a\nb\n", "b", "c\nd", false, "a\nc\nd\n"),
            ("a\r\nb\r\nc", "a\nb", "x\ny\nz", false, "x\r\ny\r\nz\r\nc"),
            ("a\r\nb", "b", "b\nc", false, "a\r\nb\r\nc"),
            ("a\r\nb\r\n", "\nb", "", false, "a\r\n"),
            ("a\r\nb\r\n", "a\r\n", "", false, "b\r\n"),
            ("x\nx\r\nx\n", "x", "é\né", true, "é\né\né\r\né\r\né\né\n"),
            ("a cafe\u{301}\r\nb", "caf\u{e9}\nb", "c", false, "a c"),
            ("(caf\u{e9}) e\u{301}.", "(cafe\u{301}) \u{e9}", "c", false, "c."),
            ("\u{e9} e\u{301} \u{1112}\u{1161}", "\u{e9}", "c", true, "c c \u{1112}\u{1161}"),
            ("\u{1112}\u{1161} \u{212b}", "\u{d558}", "c", false, "c \u{212b}"),
            ("a \u{212b}", "\u{212b}", "c", false, "a c"),
            ("\u{feff}a $1", "a", "$0", false, "\u{feff}$0 $1"),
        ];
        for (text, old, new, everywhere, expected) in cases {
            assert_eq!(replace(text, old.into(), new.into(), everywhere).unwrap(), expected);
        }
    }

    #[test]
    fn a_place_that_is_in_doubt_is_refused() {
        let cases = [
            ("x\ny\nx\n", "x", "2 times, at lines 1, 3"),
            ("aaa", "aa", "2 times"),
            ("let total = 1;\n", "let total = 2;", "1\tlet total = 1;"),
            ("new", "new", "are the same"),
        ];
        for (text, old, cause) in cases {
            let error = replace(text, old.into(), "new".into(), false).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
