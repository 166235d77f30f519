//! AGENTS.md files and the catalogue of skills: text that joins every system prompt, or a folder's first read.

mod skill;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use self::skill::Skill;
use super::context::CallContext;
use super::permission::Rules;
use super::workspace::{Place, Workspace};
use crate::os::environment::Environment;
use crate::os::files;
use crate::os::paths::Paths;
use crate::session::Part;

/// These bound what every request carries.
const LARGEST_FILE: u64 = files::MIB;
const MOST_SKILLS: usize = 40;
/// A folder's first of these counts.
const FILE_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const SKILL_FOLDERS: [&str; 3] = [".agents/skills", ".digress/skills", ".claude/skills"];

#[derive(Default)]
pub struct Instructions {
    pub text: String,
    pub files: Vec<PathBuf>,
    pub skills: Vec<Skill>,
    /// Files that were found but not used, with the cause.
    pub problems: Vec<String>,
}

impl Instructions {
    pub fn gather(paths: &Paths, environment: &Environment, rules: &Rules) -> Self {
        let read = |path: &Path| {
            read_file(path, paths, environment, rules).with_context(|| format!("{} is not used", path.display()))
        };
        let mut found = Self::default();
        for path in agents_files(paths) {
            match read(&path) {
                Ok(text) => found.add_file(path, text.trim()),
                Err(error) => found.problems.push(format!("{error:#}")),
            }
        }
        for path in skill_files(paths) {
            match read(&path) {
                Ok(text) => found.add_skill(Skill::new(path, text)),
                Err(error) => found.problems.push(format!("{error:#}")),
            }
        }
        found.add_catalogue(paths);
        found.text.truncate(found.text.trim_end().len());
        found
    }

    fn add_file(&mut self, path: PathBuf, text: &str) {
        if !text.is_empty() {
            self.text += &format!("{text}\n\n");
            self.files.push(path);
        }
    }

    /// The first of a name wins.
    fn add_skill(&mut self, skill: Skill) {
        if self.skills.iter().all(|known| known.name != skill.name) {
            self.skills.push(skill);
        }
    }

    fn add_catalogue(&mut self, paths: &Paths) {
        let skills: Vec<&Skill> = self.skills.iter().filter(|skill| skill.is_for_model).collect();
        if skills.is_empty() {
            return;
        }
        self.text +=
            "Skills. When one fits the task, read its file first; without read_file, ask the user for /skill NAME.\n";
        for skill in skills.iter().take(MOST_SKILLS) {
            let path = skill.path.strip_prefix(&paths.cwd).unwrap_or(&skill.path);
            writeln!(self.text, "- {} ({}): {}", skill.name, path.display(), skill.description).ok();
        }
        if skills.len() > MOST_SKILLS {
            self.problems.push(format!(
                "the model is told of the first {MOST_SKILLS} of {} skills; /skill lists them all",
                skills.len()
            ));
        }
    }
}

/// The user's own, and then those from the project's root down to the current folder.
fn agents_files(paths: &Paths) -> Vec<PathBuf> {
    let is_in_project = |folder: &&Path| folder.starts_with(&paths.project) && *folder != paths.config;
    let mut folders: Vec<&Path> = paths.cwd.ancestors().take_while(is_in_project).collect();
    folders.push(&paths.config);
    folders.into_iter().rev().filter_map(file_in).collect()
}

fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| path.exists())
}

/// Those of the folders that hold these files, outermost first, which the system prompt does not have.
pub(super) fn of_folders(read: &[Place], context: &CallContext) -> Vec<Part> {
    let workspace = &context.workspace;
    if context.config.no_instructions || workspace.is_home {
        return Vec::new();
    }
    let is_new = |folder: &&Path| folder.starts_with(&workspace.root) && !workspace.cwd.starts_with(folder);
    let folders: BTreeSet<&Path> = read.iter().flat_map(|file| file.absolute.ancestors().take_while(is_new)).collect();
    let mut parts = Vec::new();
    for path in folders.into_iter().filter_map(file_in) {
        let is_being_read = read.iter().any(|file| file.absolute == path);
        if !is_being_read && let Ok(text) = read_project_file(&path, workspace, context.rules) {
            let name = path.strip_prefix(&workspace.cwd).unwrap_or(&path).to_string_lossy();
            parts.push(Part::file(&name, &context.mask.apply(files::with_line_feeds(text))));
        }
    }
    parts
}

/// The project's, and then the user's own.
fn skill_files(paths: &Paths) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for folder in SKILL_FOLDERS.iter().map(|name| paths.project.join(name)).chain([paths.config.join("skills")]) {
        let mut in_folder: Vec<_> = files::entries(&folder).map(|entry| entry.path().join("SKILL.md")).collect();
        in_folder.sort();
        found.extend(in_folder.into_iter().filter(|path| path.exists()));
    }
    found
}

fn read_file(path: &Path, paths: &Paths, environment: &Environment, rules: &Rules) -> Result<String> {
    let is_users_own = path.starts_with(&paths.config) && !paths.project.starts_with(&paths.config);
    let text = if is_users_own {
        files::read_text(path, LARGEST_FILE)?
    } else {
        read_project_file(path, &Workspace::new(paths, environment, None), rules)?
    };
    Ok(text.replace("\r\n", "\n"))
}

/// A cloned project must not be able to send one of the user's files to a provider.
fn read_project_file(path: &Path, workspace: &Workspace, rules: &Rules) -> Result<String> {
    let place = workspace.locate(&path.to_string_lossy())?;
    let belongs_to_git = place.inside.as_ref().is_some_and(|path| path.starts_with(".git"));
    ensure!(!place.is_secret && !belongs_to_git, "it is a link to a secret");
    ensure!(!workspace.may_read(&place, rules).is_confidential, "a rule under [permissions] guards it");
    Ok(files::decode(&workspace.read(&place, LARGEST_FILE)?)?.into())
}
