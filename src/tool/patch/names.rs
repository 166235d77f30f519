//! File names in the headers of a diff.

use anyhow::{Context, Result, bail};

const NO_FILE: &str = "/dev/null";

/// A file's name before and after. `None` is a file that does not exist.
pub struct HeaderPaths {
    pub old: Option<String>,
    pub new: Option<String>,
    /// The two are written as only a header would write them.
    pub are_plainly_files: bool,
}

impl HeaderPaths {
    /// Reads what follows `--- ` and `+++ `.
    pub fn read(old: &str, new: &str) -> Result<Self> {
        let old = unquote(without_timestamp(old))?;
        let new = unquote(without_timestamp(new))?;
        let bare_old = old.strip_prefix("a/").unwrap_or(&old);
        let bare_new = new.strip_prefix("b/").unwrap_or(&new);
        let has_prefixes = bare_old != old && bare_new != new;
        let are_plainly_files = has_prefixes || old == new || old == NO_FILE || new == NO_FILE;
        // With the same name on both sides, `a/` is a real folder.
        let keeps_prefix = old == new;
        let name = |whole: &str, bare: &str| {
            let name = if keeps_prefix { whole } else { bare };
            (name != NO_FILE).then(|| name.to_owned())
        };
        Ok(Self { old: name(&old, bare_old), new: name(&new, bare_new), are_plainly_files })
    }
}

/// The file that follows `diff --git `, unless it names two. Names may hold spaces, so each space is tried.
pub fn git_name(both: &str) -> Option<String> {
    both.match_indices(' ').find_map(|(space, _)| {
        let names = HeaderPaths::read(&both[..space], &both[space + 1..]).ok()?;
        if names.old == names.new { names.old } else { None }
    })
}

fn without_timestamp(text: &str) -> &str {
    text.split_once('\t').map_or(text, |(name, _)| name).trim()
}

/// git quotes an unusual name as C would, with its bytes in octal.
pub fn unquote(name: &str) -> Result<String> {
    let Some(quoted) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return Ok(name.into());
    };
    let mut bytes = Vec::new();
    let mut rest = quoted.bytes();
    while let Some(byte) = rest.next() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        bytes.push(match rest.next() {
            Some(b'a') => 0x07,
            Some(b'b') => 0x08,
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(b'v') => 0x0b,
            Some(b'f') => 0x0c,
            Some(b'r') => b'\r',
            Some(literal @ (b'"' | b'\\')) => literal,
            Some(first @ b'0'..=b'3') => {
                let digits: String = [first].into_iter().chain(rest.by_ref().take(2)).map(char::from).collect();
                u8::from_str_radix(&digits, 8).with_context(|| format!("the name {name} has a bad escape"))?
            }
            _ => bail!("the name {name} has a bad escape"),
        });
    }
    String::from_utf8(bytes).with_context(|| format!("the name {name} is not UTF-8"))
}
