//! Tells from a command's output whether the sandbox has stopped it, and what more it would need.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::layout::{Access, Layout};
use super::network::is_open_on_host;
use crate::files;
use crate::paths::{self, is_home_or_above};
use crate::session::Outcome;
use crate::tool::command_line::possible_paths;
use crate::tool::output::ToolOutput;
use crate::tool::permission::{Rules, Verdict};
use crate::tool::workspace::Workspace;

const READ_ERRORS: [&str; 6] = ["No such file", "Permission denied", "not found", "ENOENT", "resource busy", "EBUSY"];
const WRITE_ERRORS: [&str; 2] = ["Read-only file system", "EROFS"];
const CREATE_ERRORS: [&str; 3] = ["cannot touch", "cannot create", "bash: line"];
/// In lower case.
const NETWORK_ERRORS: [&str; 11] = [
    "could not resolve",
    "couldn't resolve",
    "unable to resolve",
    "failure in name resolution",
    "name or service not known",
    "network is unreachable",
    "eai_again",
    "enotfound",
    "enetunreach",
    "dns error",
    "dial tcp",
];
const REFUSED_CONNECTIONS: [&str; 3] = ["connection refused", "econnrefused", "failed to connect"];
const SIGNING_ERRORS: [&str; 2] = ["failed to sign the data", "Couldn't load public key"];

static LOCAL_PORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:localhost|127\.0\.0\.1|::1|0\.0\.0\.0)\D{1,10}(\d{2,5})\b").expect("a valid pattern")
});

pub struct Obstacle {
    /// For the model, and for the user.
    pub explanation: String,
    pub remedy: Option<Remedy>,
}

pub enum Remedy {
    Network,
    Reading(PathBuf),
    Writing(PathBuf),
    /// It was taken for a command that only reads.
    WritingProject,
}

pub struct Diagnosis<'a> {
    pub line: &'a str,
    pub output: &'a ToolOutput,
    pub folder: &'a Path,
    pub has_network: bool,
    /// A refused connection may then be to a server that is still starting.
    pub has_jobs: bool,
    pub access: &'a Access,
    pub layout: &'a Layout,
    pub workspace: &'a Workspace,
    pub rules: &'a Rules,
}

pub fn how_to_show(path: &Path) -> String {
    format!(
        "The sandbox does not show {}. The user can add it to `readable` under [sandbox] in config.toml.",
        path.display()
    )
}

fn has_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

impl Diagnosis<'_> {
    pub fn obstacle(&self) -> Option<Obstacle> {
        let found = [self.missing_network(), self.missing_path(), self.failed_write(), self.missing_key()];
        let (explanations, remedies): (Vec<_>, Vec<_>) =
            found.into_iter().flatten().map(|found| (found.explanation, found.remedy)).unzip();
        // A pipe hides a failure.
        let may_have_failed =
            self.output.outcome == Outcome::Error || self.output.outcome == Outcome::Ok && self.line.contains('|');
        let remedy = remedies.into_iter().flatten().next().filter(|_| may_have_failed);
        (!explanations.is_empty()).then(|| Obstacle { explanation: explanations.join(" "), remedy })
    }

    fn missing_network(&self) -> Option<Obstacle> {
        if self.has_network || self.access.is_unasked_reader {
            return None;
        }
        let text = self.output.text.to_lowercase();
        let is_quiet_curl = self.line.contains("curl") && has_any(&text, &["exit status: 6", "exit status: 7"]);
        let is_refused = has_any(&text, &REFUSED_CONNECTIONS) || is_quiet_curl;
        let is_stopped = has_any(&text, &NETWORK_ERRORS) || is_refused && self.is_server_outside();
        is_stopped.then(|| Obstacle {
            explanation: "The sandbox has no network, and reaches no server that runs outside it. The user can set \
                          `network = true` under [sandbox] in config.toml."
                .into(),
            remedy: Some(Remedy::Network),
        })
    }

    fn is_server_outside(&self) -> bool {
        let named = [self.line, &self.output.text].into_iter().flat_map(|text| LOCAL_PORT.captures_iter(text));
        let mut ports: Vec<u16> = named.filter_map(|found| found[1].parse().ok()).collect();
        ports.sort_unstable();
        ports.dedup();
        if ports.is_empty() { !self.has_jobs } else { ports.into_iter().any(is_open_on_host) }
    }

    fn is_withheld(&self, path: &Path) -> bool {
        let is_made_anew = ["/dev", "/proc"].iter().any(|folder| path.starts_with(folder));
        !is_made_anew && !self.layout.mounts.has_something_at(path) && !self.workspace.is_private(path)
    }

    /// No question may uncover a secret, or all of a home folder.
    fn may_be_offered(&self, path: &Path) -> bool {
        let is_outside = !path.starts_with(&self.workspace.root) && !self.workspace.root.starts_with(path);
        let is_of_git = path.iter().any(|part| part == ".git")
            || self.layout.obeyed_by_git.iter().any(|obeyed| obeyed.starts_with(path) || path.starts_with(obeyed));
        let access = self.workspace.may_read(&self.workspace.place(path.into(), path.is_dir()), self.rules);
        let is_guarded =
            access.is_confidential || access.judgement.verdict == Verdict::Deny || self.workspace.is_private(path);
        // A socket leads out of the sandbox, also through a read-only mount.
        let holds_socket = files::entries(path).any(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()));
        let is_of_system = ["/dev", "/proc", "/sys", "/run"].iter().any(|folder| path.starts_with(folder))
            || path == Path::new("/tmp");
        let is_ordinary = (path.is_file() || path.is_dir()) && !is_of_system && !holds_socket;
        is_outside
            && is_ordinary
            && !is_home_or_above(path)
            && !is_of_git
            && !is_guarded
            && !self.layout.mounts.is_hidden(path)
    }

    fn missing_path(&self) -> Option<Obstacle> {
        if !has_any(&self.output.text, &READ_ERRORS) {
            return None;
        }
        let words = possible_paths(&self.output.text).chain(possible_paths(self.line));
        let path = words
            .filter_map(|word| paths::resolve(self.folder, word).canonicalize().ok())
            .find(|path| self.is_withheld(path))?;
        Some(Obstacle {
            explanation: how_to_show(&path),
            remedy: self.may_be_offered(&path).then_some(Remedy::Reading(path)),
        })
    }

    /// For each path in such lines, as much of it as exists.
    fn places_in_lines_with(&self, errors: &[&str]) -> Vec<PathBuf> {
        let lines = self.output.text.lines().filter(|line| has_any(line, errors));
        // The first word names the program that complains.
        let words = lines.flat_map(|line| possible_paths(line).skip(1)).filter(|word| word.contains('/'));
        let existing = |word| paths::resolve(self.folder, word).ancestors().find_map(|path| path.canonicalize().ok());
        words.filter_map(existing).collect()
    }

    fn failed_write(&self) -> Option<Obstacle> {
        let is_refused = has_any(&self.output.text, &WRITE_ERRORS);
        let mut places = self.places_in_lines_with(&WRITE_ERRORS);
        places.extend(
            self.places_in_lines_with(&CREATE_ERRORS)
                .into_iter()
                .filter(|path| path.is_dir() && self.is_withheld(path)),
        );
        if !is_refused && places.is_empty() {
            return None;
        }
        if self.access.is_read_only {
            let remedy = self.access.is_unasked_reader.then_some(Remedy::WritingProject);
            return Some(Obstacle { explanation: "This command ran with the project read-only.".into(), remedy });
        }
        let is_obeyed = |path: &&PathBuf| self.layout.obeyed_by_git.iter().any(|obeyed| path.starts_with(obeyed));
        if let Some(path) = places.iter().find(is_obeyed) {
            let explanation = format!(
                "No command may change {}, which git obeys outside the sandbox. It is as it was; the user can change it.",
                path.display()
            );
            return Some(Obstacle { explanation, remedy: None });
        }
        let wanted = places.into_iter().find(|path| self.may_be_offered(path) && !self.layout.mounts.is_writable(path));
        let advice = match &wanted {
            Some(path) => format!("The user can add {} to `writable` under [sandbox] in config.toml.", path.display()),
            None => "git can add and commit when the line itself names that; the user can run the rest.".into(),
        };
        let explanation =
            format!("The sandbox writes only to /tmp and the project, less git's hooks and settings. {advice}");
        Some(Obstacle { explanation, remedy: wanted.map(Remedy::Writing) })
    }

    fn missing_key(&self) -> Option<Obstacle> {
        let explanation =
            "The sandbox holds no key to sign with. The user can commit, or agree to `--no-gpg-sign`.".into();
        (self.access.writes_git && has_any(&self.output.text, &SIGNING_ERRORS))
            .then_some(Obstacle { explanation, remedy: None })
    }
}
