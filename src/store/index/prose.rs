//! The full-text table, which has a row for each message.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::Result;
use rusqlite::{Connection, params};

/// SQLite's tokenizer takes this invisible character as the end of a word.
const SEPARATOR: char = '\u{200b}';
/// A rowid has its session's key in the high bits, and its message's node id in this many low ones.
const NODE_BITS: u32 = 32;

pub fn session_key(rowid: i64) -> i64 {
    rowid >> NODE_BITS
}

pub fn node(rowid: i64) -> u32 {
    rowid as u32
}

fn first_rowid(session_key: i64) -> i64 {
    session_key << NODE_BITS
}

pub fn insert(db: &Connection, session_key: i64, node: u32, text: &str) -> Result<()> {
    let rowid = first_rowid(session_key) | i64::from(node);
    let mut statement = db.prepare_cached("INSERT OR REPLACE INTO prose(rowid, text) VALUES (?, ?)")?;
    statement.execute(params![rowid, separate_unspaced(text)])?;
    Ok(())
}

/// Returns whether there was anything to delete. The words stay in the file until `erase_deleted`.
pub fn delete_session(db: &Connection, session_key: i64) -> Result<bool> {
    let rowids = [first_rowid(session_key), first_rowid(session_key + 1)];
    Ok(db.execute("DELETE FROM prose WHERE rowid >= ? AND rowid < ?", rowids)? > 0)
}

/// Merges the table, which drops deleted words. FTS5's own secure-delete takes minutes on a long session.
pub fn erase_deleted(db: &Connection) -> Result<()> {
    db.execute("INSERT INTO prose(prose) VALUES ('optimize')", [])?;
    Ok(())
}

/// By the key of each session whose messages hold `word`, the rowid of the first that does.
pub fn first_rows_with(db: &Connection, word: &str) -> Result<HashMap<i64, i64>> {
    let stored_word = separate_unspaced(word);
    // Quoted, so that no character is FTS5 syntax. A word may be the start of a longer one.
    let prefix_mark = if word.ends_with(char::is_alphanumeric) { "*" } else { "" };
    let phrase = format!("\"{}\"{prefix_mark}", stored_word.replace('"', "\"\"").replace('\0', " "));
    let literal = stored_word.to_ascii_lowercase();
    // The tokenizer drops symbols, which alone tell `c++` from `c`.
    let (condition, values) = if !word.contains(char::is_alphanumeric) {
        ("instr(text, ?)", params![literal])
    } else if word.contains(['+', '#']) {
        ("prose MATCH ? AND instr(lower(text), ?)", params![phrase, literal])
    } else {
        ("prose MATCH ?", params![phrase])
    };
    let mut statement = db.prepare_cached(&format!("SELECT rowid FROM prose WHERE {condition}"))?;
    let mut rows = statement.query(values)?;
    let mut first_rows = HashMap::new();
    let mut previous_key = None;
    while let Some(row) = rows.next()? {
        let rowid = row.get(0)?;
        let key = session_key(rowid);
        if previous_key != Some(key) {
            first_rows.insert(key, rowid);
        }
        previous_key = Some(key);
    }
    Ok(first_rows)
}

/// Calls `put` with the rowid and the text of each of these rows.
pub fn read_texts(db: &Connection, mut rowids: Vec<i64>, mut put: impl FnMut(i64, &str)) -> Result<()> {
    // One statement in the table's own order, so that each page is found once. `prose_content` is where FTS5 keeps the text.
    rowids.sort_unstable();
    let mut statement =
        db.prepare_cached("SELECT text.id, c0 FROM json_each(?) CROSS JOIN prose_content AS text ON text.id = value")?;
    let mut rows = statement.query([serde_json::to_string(&rowids)?])?;
    while let Some(row) = rows.next()? {
        let text = row.get_ref(1)?.as_str()?;
        if text.contains(SEPARATOR) {
            put(row.get(0)?, &text.replace(SEPARATOR, ""));
        } else {
            put(row.get(0)?, text);
        }
    }
    Ok(())
}

/// Thai, Lao, Hangul, kana and ideographs: scripts whose words are not set off by spaces.
fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{e00}'..='\u{eff}'
        | '\u{3040}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}'
        | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ff9f}'
        | '\u{20000}'..='\u{3ffff}')
}

/// Makes each such character a word, so that a phrase query finds any run of them.
fn separate_unspaced(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut separated = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unspaced(c) {
            separated.extend([SEPARATOR, c, SEPARATOR]);
        } else {
            separated.push(c);
        }
    }
    separated.into()
}
