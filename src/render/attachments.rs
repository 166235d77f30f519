//! The words for attachments, and for the files that were left out.

use crate::format::words::{columns, compact, count};
use crate::protocol::{Attachment, LeftOutBecause};
use crate::session::one_line;

/// More are counted.
const MOST_NAMED: usize = 3;
const MOST_NAMED_OF_LEFT_OUT: usize = 20;
const LONGEST_NAME: usize = 64;

pub fn size(tokens: u64) -> String {
    format!("~{} tokens", compact(tokens))
}

fn first_names<'a>(names: impl ExactSizeIterator<Item = &'a str>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let named: Vec<_> = names.take(most).map(|name| one_line(name, LONGEST_NAME)).collect();
    if more == 0 { named.join(", ") } else { format!("{} and {more} more", named.join(", ")) }
}

pub fn names(attachments: &[Attachment]) -> String {
    first_names(attachments.iter().map(|attachment| attachment.name.as_str()), MOST_NAMED)
}

pub fn total(attachments: &[Attachment]) -> String {
    size(attachments.iter().map(|attachment| attachment.tokens).sum())
}

/// Empty if there are none.
pub fn list(attachments: &[Attachment]) -> String {
    if attachments.is_empty() {
        return String::new();
    }
    let row = |(number, attachment): (usize, &Attachment)| {
        [number.to_string(), size(attachment.tokens), attachment.name.replace('\n', " ")]
    };
    let table = columns((1..).zip(attachments).map(row));
    format!("{table}\n{} go with your next message. /attach drop=N or drop=all removes some.", total(attachments))
}

pub fn left_out(files: &[(String, LeftOutBecause)]) -> String {
    let kinds = [
        (LeftOutBecause::Secret, "secret or guarded file"),
        (LeftOutBecause::Binary, "binary or non-UTF-8 file"),
        (LeftOutBecause::NoPlainFile, "link or special file"),
        (LeftOutBecause::Unreadable, "unreadable file"),
    ];
    let mut groups = Vec::new();
    for (kind, noun) in kinds {
        let names: Vec<&str> = files.iter().filter(|(_, own)| *own == kind).map(|(name, _)| name.as_str()).collect();
        if !names.is_empty() {
            groups.push(format!(
                "{} ({})",
                count(names.len(), noun),
                first_names(names.into_iter(), MOST_NAMED_OF_LEFT_OUT)
            ));
        }
    }
    groups.join("; ")
}
