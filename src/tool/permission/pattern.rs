//! The pattern of a permission rule, in which `*` stands for any text and is the only special character.

use std::path::{Path, PathBuf};

use reqwest::Url;

use super::judgement::Verdict;
use super::subject::{AllowedBy, CommandSubject, FileSubject};
use crate::os::paths;
use crate::tool::secrets;

#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    /// The text as a path: with `~` expanded, and again with the links in its start resolved.
    paths: Vec<String>,
}

pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(mut left) = text.strip_prefix(start).and_then(|text| text.strip_suffix(end)) else { return false };
    for piece in middle.split('*') {
        let Some((_, after)) = left.split_once(piece) else { return false };
        left = after;
    }
    true
}

/// Splits a path pattern after the last of its parts that hold no `*`.
fn split_fixed_start(pattern: &str) -> (&str, &str) {
    let Some(star) = pattern.find('*') else { return (pattern, "") };
    pattern.split_at(pattern[..star].rfind('/').unwrap_or(0))
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let path = paths::resolve(Path::new(""), text.trim_start_matches("./")).to_string_lossy().into_owned();
        let mut paths = vec![path.clone()];
        // In a .gitignore, `**/` also stands for no folder at all.
        if path.contains("**/") {
            paths.push(path.replace("**/", ""));
        }
        Self { text: text.into(), paths }
    }

    /// Makes it match by where its start really is, past any `..` and links.
    pub fn add_real_path(&mut self, project: &Path, verdict: Verdict) {
        let (start, rest) = split_fixed_start(&self.paths[0]);
        let written = project.join(start);
        // A link in the project may widen what is guarded, but not what is allowed.
        if start.is_empty() || verdict == Verdict::Allow && paths::takes_link_in(&written, project) {
            return;
        }
        let Some(real) = written.canonicalize().ok().filter(|real| *real != written) else { return };
        let inside = real.strip_prefix(project).ok().filter(|inside| *inside != Path::new(""));
        let pattern = format!("{}{rest}", inside.unwrap_or(&real).display());
        self.paths.insert(0, pattern);
    }

    pub fn is_everything(&self) -> bool {
        self.text.chars().all(|c| c == '*')
    }

    /// The folder or file that holds all that an absolute pattern can match.
    pub fn fixed_start(&self) -> Option<PathBuf> {
        let (start, _) = split_fixed_start(&self.paths[0]);
        start.starts_with('/').then(|| start.into())
    }

    pub fn matches_text(&self, text: &str) -> bool {
        matches(&self.text, text)
    }

    /// `[SCHEME://]HOST[:PORT][/PATH]`. Each part is matched by itself, so that a `*` in the host cannot reach into the path.
    pub fn matches_address(&self, url: &Url) -> bool {
        let (scheme, rest) = self.text.split_once("://").unwrap_or(("*", &self.text));
        let (host, path) = rest.find('/').map_or((rest, "*"), |slash| rest.split_at(slash));
        let host = host.to_lowercase();
        let name = url.host_str().unwrap_or_default().trim_end_matches('.');
        let with_port = format!("{name}:{}", url.port_or_known_default().unwrap_or_default());
        matches(scheme, url.scheme())
            && (matches(&host, name) || matches(&host, &with_port))
            && matches(path, url.path())
    }

    pub fn allows_file(&self, file: &FileSubject) -> bool {
        self.paths.iter().any(|pattern| {
            let is_absolute = pattern.starts_with('/');
            let path = if is_absolute { Some(&file.absolute) } else { file.relative.as_ref() };
            let is_match = path
                .is_some_and(|path| matches(pattern, path) || file.is_folder && matches(pattern, &format!("{path}/")));
            match file.allowed_by {
                AllowedBy::ItsName => is_match && names_its_matches(pattern),
                AllowedBy::ItsPath => is_match && !pattern.contains('*'),
                _ => is_match,
            }
        })
    }

    /// A folder's name also stands for all that is in it.
    pub fn guards_file(&self, file: &FileSubject) -> bool {
        let spellings = || file.relative.iter().chain([&file.absolute]).chain(&file.aliases);
        self.paths.iter().any(|pattern| {
            // Or `*secret*` would guard every file of a project that is called so.
            let is_comparable =
                |path: &&String| file.relative.is_none() || path.starts_with('/') == pattern.starts_with('/');
            let contents = format!("{}/*", pattern.trim_end_matches('/'));
            spellings().filter(is_comparable).any(|path| {
                let as_folder = || format!("{path}/");
                matches(pattern, path)
                    || matches(&contents, path)
                    || file.is_folder && pattern.contains('/') && matches(pattern, &as_folder())
            })
        })
    }

    pub fn allows_command(&self, command: &CommandSubject) -> bool {
        self.is_everything() || command.is_plain && self.matches_text(&command.text)
    }

    pub fn guards_command(&self, command: &CommandSubject) -> bool {
        let pattern = self.as_command_guard();
        [&command.text].into_iter().chain(&command.aliases).any(|text| matches(&pattern, text))
    }

    /// Whether a command with this start may turn out to match.
    pub fn may_match(&self, start: &str) -> bool {
        let pattern = self.as_command_guard();
        match pattern.split_once('*') {
            Some((fixed, _)) => fixed.starts_with(start) || start.starts_with(fixed),
            None => pattern.starts_with(start) || pattern == start.trim_end(),
        }
    }

    /// Claude Code writes `git push:*` for all that starts with `git push`, and such rules get copied.
    fn as_command_guard(&self) -> String {
        self.text.strip_suffix(":*").map_or_else(|| self.text.clone(), |start| format!("{start}*"))
    }
}

/// `.env` and `certs/*.pem` show that their writer meant secrets; `src/*` does not.
fn names_its_matches(pattern: &str) -> bool {
    let fixed_text = PathBuf::from(pattern.replace('*', ""));
    !pattern.contains('*') || secrets::has_secret_name(&fixed_text) || secrets::is_in_secret_folder(&fixed_text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_star_is_special() {
        let cases = [
            ("a", "a", true),
            ("a", "ab", false),
            ("*", "", true),
            ("a*", "a/b c", true),
            ("a*a", "a", false),
            ("*b*c*", "abbcd", true),
            ("*c*b*", "abc", false),
            ("a?[b]", "axb", false),
            ("a?[b]", "a?[b]", true),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(matches(pattern, text), expected, "{pattern} on {text}");
        }
    }

    #[test]
    fn an_address_is_matched_part_by_part() {
        let cases = [
            ("docs.test", "https://DOCS.test./a?b", true),
            ("docs.test", "http://docs.test:8080/", true),
            ("docs.test:443", "https://docs.test/", true),
            ("docs.test:443", "http://docs.test/", false),
            ("docs.test", "https://docs.test@other.test/", false),
            ("*.docs.test", "https://other.test/a.docs.test", false),
            ("https://*.docs.test/a/*", "https://x.docs.test/a/b", true),
            ("https://*.docs.test/a/*", "https://x.docs.test/a/../b", false),
        ];
        for (pattern, url, expected) in cases {
            assert_eq!(Pattern::new(pattern).matches_address(&url.parse().unwrap()), expected, "{pattern} on {url}");
        }
    }

    fn project_file(relative: &str, allowed_by: AllowedBy) -> FileSubject {
        FileSubject {
            relative: Some(relative.into()),
            absolute: format!("/secret-plans/{relative}"),
            aliases: Vec::new(),
            is_folder: false,
            default: Verdict::Ask,
            allowed_by,
        }
    }

    #[test]
    fn a_pattern_guards_more_files_than_it_allows() {
        use AllowedBy::{AnyRule, ItsName};
        // The pattern and the file, then whether it allows the file, and whether it guards it.
        let cases = [
            ("src/*", "src/a/b.rs", AnyRule, true, true),
            ("./src/*", "src/a.rs", AnyRule, true, true),
            ("src", "src/a.rs", AnyRule, false, true),
            ("src", "src2/a.rs", AnyRule, false, false),
            ("**/a.rs", "a.rs", AnyRule, true, true),
            ("/secret-plans/*", "a.rs", AnyRule, true, true),
            ("*secret*", "a.rs", AnyRule, false, false),
            ("src/*", "src/.env", ItsName, false, true),
            ("src/.env", "src/.env", ItsName, true, true),
            ("certs/*.pem", "certs/a.pem", ItsName, true, true),
        ];
        for (text, path, allowed_by, allows, guards) in cases {
            let pattern = Pattern::new(text);
            let file = project_file(path, allowed_by);
            assert_eq!(pattern.allows_file(&file), allows, "{text} allows {path}");
            assert_eq!(pattern.guards_file(&file), guards, "{text} guards {path}");
        }
    }
}
