//! One skill, as its SKILL.md describes it.

use std::path::PathBuf;

use crate::os::files;
use crate::session::one_line;

const LONGEST_NAME: usize = 64;
/// In characters. The format allows 1,024, and some skills take more.
const LONGEST_DESCRIPTION: usize = 8192;

pub struct Skill {
    pub name: String,
    pub path: PathBuf,
    pub description: String,
    pub text: String,
    /// Otherwise only the user can bring it in.
    pub is_for_model: bool,
}

impl Skill {
    pub(super) fn new(path: PathBuf, text: String) -> Self {
        let folder_name = files::folder_of(&path).file_name().unwrap_or_default().to_string_lossy();
        let name = front_matter_field(&text, "name:").unwrap_or_else(|| folder_name.into());
        let description = front_matter_field(&text, "description:").unwrap_or_default();
        let is_true = |value: String| ["true", "yes"].iter().any(|word| value.to_lowercase().starts_with(word));
        Self {
            name: one_line(&name, LONGEST_NAME),
            description: one_line(&description, LONGEST_DESCRIPTION),
            is_for_model: !front_matter_field(&text, "disable-model-invocation:").is_some_and(is_true),
            path,
            text,
        }
    }
}

/// A value may go on in indented lines. No YAML parser reads it, since many a description has a bare colon.
fn front_matter_field(text: &str, key: &str) -> Option<String> {
    let front_matter = text.trim_start().strip_prefix("---")?.split("\n---").next()?;
    let mut lines = front_matter.lines().skip_while(|line| !line.starts_with(key));
    let mut value = lines.next()?[key.len()..].trim().trim_start_matches(['>', '|', '-', '+']).to_owned();
    value.extend(lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t'])));
    let value = value.trim();
    let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    let value = serde_json::from_str(value).unwrap_or_else(|_| unquoted.unwrap_or(value).to_owned());
    Some(value).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_is_read_whole_however_it_is_written() {
        let cases = [
            ("description: Use when: asked", "Use when: asked"),
            ("description: \"Says 'hi'\"", "Says 'hi'"),
            (r#"description: "Say \"go\"""#, "Say \"go\""),
            ("description: >-\n  One\n\n  two\nother: x", "One two"),
            ("description: Say \"go\"", "Say \"go\""),
        ];
        for (front_matter, expected) in cases {
            let skill = Skill::new("a/SKILL.md".into(), format!("---\n{front_matter}\n---\nbody"));
            assert_eq!(skill.description, expected);
        }
    }
}
