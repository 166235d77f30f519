//! read_file, list_files and grep.

use std::fmt::Write;

use anyhow::{Result, ensure};
use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use regex::Regex;

use super::subject::{FileSubject, Subject};
use super::{Judgement, LARGEST_OUTPUT, Place, Rules, Seen, Verdict, Workspace, start_of};
use crate::files::{self, MIB};

const LARGEST_FILE: u64 = 64 * MIB;
const LONGEST_MATCH: usize = 300;

pub struct Read {
    pub place: Place,
    kind: Kind,
}

enum Kind {
    File { skip: usize, limit: usize },
    Walk { glob: Option<String>, pattern: Option<Regex> },
}

impl Read {
    pub fn file(place: Place, offset: Option<usize>, limit: Option<usize>) -> Self {
        Self {
            place,
            kind: Kind::File {
                skip: offset.unwrap_or(1).saturating_sub(1),
                limit: limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX),
            },
        }
    }

    pub fn walk(place: Place, glob: Option<String>, pattern: Option<Regex>) -> Self {
        Self { place, kind: Kind::Walk { glob, pattern } }
    }

    /// A list shows names only. The other tools need leave to read, and may have rules of their own.
    pub fn judge(&self, tool: &str, workspace: &Workspace, rules: &Rules) -> Judgement {
        let subject = workspace.subject(&self.place);
        if let Kind::Walk { pattern: None, .. } = self.kind {
            return rules.judge(tool, &[Subject::File(subject)]);
        }
        let of_tool = rules.judge(tool, &[Subject::File(FileSubject { default: Verdict::Allow, ..subject })]);
        workspace.may_read(&self.place, rules).judgement.stricter(of_tool)
    }

    pub fn run(&self, workspace: &Workspace, rules: &Rules) -> Result<(String, Seen)> {
        let mut seen = Seen::default();
        match &self.kind {
            Kind::File { skip, limit } => {
                let bytes = workspace.read(&self.place, LARGEST_FILE)?;
                let text = files::decode(&bytes)?;
                let mut wanted: String = text.split_inclusive('\n').skip(*skip).take(*limit).collect();
                if wanted.len() > LARGEST_OUTPUT {
                    wanted.truncate(start_of(&wanted, LARGEST_OUTPUT).len());
                    let line = skip + wanted.matches('\n').count() + 1;
                    let advice =
                        if line > skip + 1 { "read on with offset" } else { "the line is too long to read whole" };
                    write!(wanted, "\n[output clipped in line {line} of {}; {advice}]", text.lines().count())?;
                }
                if let Some(inside) = &self.place.inside {
                    let add = if wanted == text { Seen::add } else { Seen::add_partly };
                    add(&mut seen, &inside.to_string_lossy(), &bytes);
                }
                Ok((wanted, seen))
            }
            Kind::Walk { glob, pattern } => {
                Ok((self.search(workspace, rules, glob.as_deref(), pattern.as_ref(), &mut seen)?, seen))
            }
        }
    }

    fn search(
        &self,
        workspace: &Workspace,
        rules: &Rules,
        glob: Option<&str>,
        pattern: Option<&Regex>,
        seen: &mut Seen,
    ) -> Result<String> {
        let start = &self.place.absolute;
        ensure!(start.exists(), "{} does not exist", start.display());
        let mut wanted = OverrideBuilder::new(start);
        glob.iter().filter(|glob| !glob.is_empty()).try_for_each(|glob| wanted.add(glob).map(drop))?;
        let (wanted, bounds) = (wanted.build()?, workspace.clone());
        let mut walk = WalkBuilder::new(start);
        walk.hidden(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(move |entry| entry.file_name() != ".git" && !bounds.is_private(entry.path()));
        // The approval for a folder covers the files in it that would ask for the same reason, and no others.
        let approved = workspace.may_read(&self.place, rules).judgement;
        let may_search = |place: &Place| {
            let judgement = workspace.may_read(place, rules).judgement;
            let is_covered = judgement.has_same_reason_as(&approved) && place.is_secret == self.place.is_secret;
            judgement.verdict == Verdict::Allow || is_covered
        };
        let mut found = String::new();
        let mut withheld = 0;
        for entry in walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())) {
            if wanted.matched(entry.path(), false).is_ignore() {
                continue;
            }
            let name = entry.path().strip_prefix(&workspace.cwd).unwrap_or(entry.path()).display();
            let place = workspace.place(entry.path().into(), false);
            match pattern {
                None => writeln!(found, "{name}")?,
                Some(_) if entry.depth() > 0 && !may_search(&place) => withheld += 1,
                Some(pattern) => {
                    let bytes = workspace.read(&place, LARGEST_FILE).unwrap_or_default();
                    let text = if bytes.contains(&0) { "".into() } else { String::from_utf8_lossy(&bytes) };
                    let length_before = found.len();
                    for (number, line) in
                        (1..).zip(text.lines()).filter(|(_, line)| pattern.is_match(line)).take(LARGEST_OUTPUT)
                    {
                        let shown = start_of(line, LONGEST_MATCH);
                        writeln!(found, "{name}:{number}:{shown}{}", if shown.len() < line.len() { "…" } else { "" })?;
                    }
                    if let Some(inside) = place.inside.as_ref().filter(|_| found.len() > length_before) {
                        seen.add_partly(&inside.to_string_lossy(), &bytes);
                    }
                }
            }
            if found.len() > LARGEST_OUTPUT {
                found.truncate(start_of(&found, LARGEST_OUTPUT).len());
                return Ok(found + "\n[output clipped: there is more; narrow the search]");
            }
        }
        if found.is_empty() {
            found.push_str("Nothing found.\n");
        }
        if withheld > 0 {
            write!(found, "[not searched: {} that may not be read unasked]", crate::words::count(withheld, "file"))?;
        }
        Ok(found)
    }
}
