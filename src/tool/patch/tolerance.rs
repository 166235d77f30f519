//! What is forgiven when a hunk's lines are not quite the file's: look-alike characters, and indentation.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use unicode_normalization::UnicodeNormalization;

use super::hunk::{Hunk, LineKind};

/// Where `wanted` stands, by the strictest comparison that finds it at all. No line has trailing white space.
pub fn find(lines: &[&str], wanted: &[&str]) -> Vec<usize> {
    let comparisons: [fn(&str, &str) -> bool; 3] =
        [|one, other| one == other, looks_alike, |one, other| looks_alike(one.trim_start(), other.trim_start())];
    for is_same in comparisons {
        let fits = |window: &[&str]| window.iter().zip(wanted).all(|(line, wanted)| is_same(line, wanted));
        let windows = lines.windows(wanted.len()).enumerate();
        let starts: Vec<usize> = windows.filter(|(_, window)| fits(window)).map(|(start, _)| start).collect();
        if !starts.is_empty() {
            return starts;
        }
    }
    Vec::new()
}

fn looks_alike(one: &str, other: &str) -> bool {
    one.nfc().map(as_ascii).eq(other.nfc().map(as_ascii))
}

fn as_ascii(c: char) -> char {
    match c {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => ' ',
        other => other,
    }
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// The file's indentation for each that a hunk's old lines have. Its added lines must be moved alike, since in some
/// languages they would otherwise mean something else.
pub struct Indents<'a>(HashMap<&'a str, &'a str>);

impl<'a> Indents<'a> {
    /// `old` starts where the hunk does.
    pub fn compare(hunk: &'a Hunk, old: &[&'a str]) -> Result<Self> {
        let mut indents = HashMap::new();
        for (line, real) in hunk.old_lines().zip(old).filter(|(line, _)| !line.text.trim().is_empty()) {
            let written = indent_of(&line.text);
            let real = indent_of(real);
            // Such a line was copied without its mark, and has lost a space to it.
            if line.mark == LineKind::Kept && real.strip_prefix(' ') == Some(written) {
                continue;
            }
            ensure!(*indents.entry(written).or_insert(real) == real, "its lines are not indented as the file's are");
        }
        Ok(Self(indents))
    }

    pub fn fit(&self, added: &str) -> Result<String> {
        let written = indent_of(added);
        let rest = &added[written.len()..];
        if rest.is_empty() || self.0.iter().all(|(written, real)| written == real) {
            return Ok(added.into());
        }
        if let Some(real) = self.0.get(written) {
            return Ok(format!("{real}{rest}"));
        }
        let moved = |(from, to): (&&str, &&str)| match to.strip_suffix(from) {
            Some(more) => Some(format!("{more}{added}")),
            None => added.strip_prefix(from.strip_suffix(to)?).map(String::from),
        };
        let mut choices = self.0.iter().map(moved);
        match choices.next().flatten() {
            Some(line) if choices.all(|other| other.as_ref() == Some(&line)) && !has_mixed_indent(&line) => Ok(line),
            _ => bail!("its lines are not indented as the file's are"),
        }
    }
}

fn has_mixed_indent(line: &str) -> bool {
    indent_of(line).contains(' ') && indent_of(line).contains('\t')
}
