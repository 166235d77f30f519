//! AGENTS.md files and the catalogue of skills: text that joins every system prompt.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Rules, Workspace};
use crate::files;
use crate::paths::Paths;
use crate::session::one_line;

const LARGEST_FILE: u64 = files::MIB;
const MOST_SKILLS: usize = 40;
const LONGEST_DESCRIPTION: usize = 240;
const SKILL_FOLDERS: [&str; 3] = [".agents/skills", ".digress/skills", ".claude/skills"];

pub struct Skill {
    pub name: String,
    pub path: PathBuf,
    pub description: String,
    pub text: String,
}

#[derive(Default)]
pub struct Instructions {
    pub text: String,
    pub files: Vec<PathBuf>,
    pub skills: Vec<Skill>,
    /// Files that were found but not used, with the cause.
    pub problems: Vec<String>,
}

impl Instructions {
    pub fn gather(paths: &Paths, rules: &Rules) -> Self {
        let mut found = Self::default();
        let mut folders: Vec<&Path> = paths
            .cwd
            .ancestors()
            .take_while(|folder| folder.starts_with(&paths.project) && *folder != paths.config)
            .collect();
        folders.push(&paths.config);
        for path in folders.iter().rev().map(|folder| folder.join("AGENTS.md")).filter(|path| path.exists()) {
            if let Some(text) = found.read(&path, paths, rules).filter(|text| !text.trim().is_empty()) {
                found.text += &format!("{}\n\n", text.trim());
                found.files.push(path);
            }
        }
        for folder in SKILL_FOLDERS.iter().map(|name| paths.project.join(name)).chain([paths.config.join("skills")]) {
            let mut files: Vec<_> = std::fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path().join("SKILL.md"))
                .collect();
            files.sort();
            for path in files.into_iter().filter(|path| path.exists()) {
                let skill = found.read(&path, paths, rules).map(|text| Skill::new(path, text));
                found.skills.extend(skill.filter(|skill| found.skills.iter().all(|known| known.name != skill.name)));
            }
        }
        found.add_catalogue(paths);
        found.text.truncate(found.text.trim_end().len());
        found
    }

    fn read(&mut self, path: &Path, paths: &Paths, rules: &Rules) -> Option<String> {
        let read = || -> Result<String> {
            if path.starts_with(&paths.config) && !paths.project.starts_with(&paths.config) {
                return files::read_text(path, LARGEST_FILE);
            }
            // A cloned project must not be able to send one of the user's files to a provider.
            let workspace = Workspace::new(paths, None);
            let place = workspace.locate(&path.to_string_lossy())?;
            let is_gits = place.inside.as_ref().is_some_and(|path| path.starts_with(".git"));
            ensure!(!place.is_secret && !is_gits, "it is a link to a secret");
            ensure!(!workspace.may_read(&place, rules).is_confidential, "a rule under [permissions] guards it");
            Ok(files::decode(&workspace.read(&place, LARGEST_FILE)?)?.into())
        };
        let text = read().with_context(|| format!("{} is not used", path.display()));
        text.map(|text| text.replace("\r\n", "\n")).map_err(|error| self.problems.push(format!("{error:#}"))).ok()
    }

    fn add_catalogue(&mut self, paths: &Paths) {
        if self.skills.is_empty() {
            return;
        }
        self.text +=
            "Skills. When one fits the task, read its file first; without read_file, ask the user for /skill NAME.\n";
        for skill in self.skills.iter().take(MOST_SKILLS) {
            let path = skill.path.strip_prefix(&paths.cwd).unwrap_or(&skill.path);
            writeln!(self.text, "- {} ({}): {}", skill.name, path.display(), skill.description).ok();
        }
        if self.skills.len() > MOST_SKILLS {
            self.problems.push(format!(
                "the model is told of the first {MOST_SKILLS} of {} skills; /skill lists them all",
                self.skills.len()
            ));
        }
    }
}

impl Skill {
    fn new(path: PathBuf, text: String) -> Self {
        let front =
            text.trim_start().strip_prefix("---").and_then(|rest| rest.split("\n---").next()).unwrap_or_default();
        let field = |key: &str| {
            let mut lines = front.lines().skip_while(|line| !line.starts_with(key));
            let first = lines.next()?[key.len()..].trim().trim_start_matches(['>', '|', '-']);
            let value = lines
                .take_while(|line| line.starts_with([' ', '\t']))
                .fold(first.to_owned(), |value, more| value + more);
            Some(value.trim().trim_matches(['"', '\'']).to_owned()).filter(|value| !value.is_empty())
        };
        let folder = || files::folder_of(&path).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let name = one_line(&field("name:").unwrap_or_else(folder), 64);
        Self {
            name,
            description: one_line(&field("description:").unwrap_or_default(), LONGEST_DESCRIPTION),
            path,
            text,
        }
    }
}
