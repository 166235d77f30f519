//! Patches as models write them: unified diffs, whose line counts are often wrong, and the
//! `*** Begin Patch` form. A hunk is found by its text; a line number only settles a tie.

use anyhow::{Context, Result, bail, ensure};

use super::workspace::denied;
use super::{Rules, Verdict, Workspace};
use crate::session::FileWrite;

#[derive(Default)]
pub struct Section {
    pub path: String,
    kind: Kind,
    move_to: Option<String>,
    hunks: Vec<Hunk>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Update,
    Add,
    Delete,
}

#[derive(Default)]
struct Hunk {
    /// A line that comes before it.
    anchor: Option<String>,
    line: Option<usize>,
    is_at_end: bool,
    /// Whether the new text ends with a newline, if the patch says.
    ends_in_newline: Option<bool>,
    lines: Vec<(char, String)>,
}

fn diff_path(text: &str) -> &str {
    let path = text.split('\t').next().unwrap_or(text).trim();
    path.strip_prefix("a/").or(path.strip_prefix("b/")).unwrap_or(path)
}

pub fn parse(patch: &str) -> Result<Vec<Section>> {
    let mut sections: Vec<Section> = Vec::new();
    let is_unified = !patch.lines().any(|line| line.starts_with("*** ") && line.contains(" File:"));
    let mut lines = patch.trim_end_matches(['\r', '\n']).lines().peekable();
    while let Some(line) = lines.next() {
        let headings =
            [("*** Update File:", Kind::Update), ("*** Add File:", Kind::Add), ("*** Delete File:", Kind::Delete)];
        if let Some((path, kind)) =
            headings.iter().find_map(|(heading, kind)| Some((line.strip_prefix(heading)?, *kind)))
        {
            sections.push(Section { path: path.trim().into(), kind, ..Section::default() });
        } else if let Some(old) = line.strip_prefix("rename from ")
            && let Some(new) = lines.next_if(|next| next.starts_with("rename to "))
        {
            sections.push(Section {
                path: old.into(),
                move_to: Some(new["rename to ".len()..].into()),
                ..Section::default()
            });
        } else if ["old mode ", "copy from ", "Binary files ", "GIT binary patch"]
            .iter()
            .any(|start| line.starts_with(start))
        {
            bail!("a patch can only add, change, move and delete text files: {line}");
        } else if let Some(old) = line.strip_prefix("--- ").filter(|_| is_unified)
            && let Some(new) = lines.next_if(|next| next.starts_with("+++ "))
        {
            // git names a renamed file twice.
            sections.pop_if(|last| last.hunks.is_empty() && last.move_to.as_deref() == Some(diff_path(&new[4..])));
            sections.push(match (diff_path(old), diff_path(&new[4..])) {
                ("/dev/null", new) => Section { path: new.into(), kind: Kind::Add, ..Section::default() },
                (old, "/dev/null") => Section { path: old.into(), kind: Kind::Delete, ..Section::default() },
                (old, new) => {
                    Section { path: old.into(), move_to: (old != new).then(|| new.into()), ..Section::default() }
                }
            });
        } else if let Some(section) = sections.last_mut() {
            section.take(line)?;
        }
    }
    ensure!(!sections.is_empty(), "the patch names no file");
    Ok(sections)
}

impl Section {
    fn take(&mut self, line: &str) -> Result<()> {
        if let Some(path) = line.strip_prefix("*** Move to:") {
            self.move_to = Some(path.trim().into());
        } else if let Some(heading) = line.strip_prefix("@@").map(str::trim) {
            let line = heading.strip_prefix('-').and_then(|rest| rest.split([',', ' ']).next()?.parse().ok());
            let anchor = (line.is_none() && !heading.trim_matches('@').is_empty()).then(|| heading.into());
            self.hunks.push(Hunk { line, anchor, ..Hunk::default() });
        } else if !["*** End Patch", "diff ", "index ", "similarity index", "new file", "deleted file", "```"]
            .iter()
            .any(|start| line.starts_with(start))
        {
            if self.hunks.is_empty() {
                self.hunks.push(Hunk::default());
            }
            let last = self.hunks.len() - 1;
            let hunk = &mut self.hunks[last];
            match line.chars().next().unwrap_or(' ') {
                mark @ (' ' | '+' | '-') => hunk.lines.push((mark, line.get(1..).unwrap_or_default().into())),
                '\\' => hunk.ends_in_newline = Some(hunk.lines.last().is_some_and(|(mark, _)| *mark == '-')),
                _ if line == "*** End of File" => hunk.is_at_end = true,
                _ => bail!("in {}, a line starts with none of space, + and -: {line}", self.path),
            }
        }
        Ok(())
    }

    /// Whether a hunk fits tells the model what the file holds, so the file must be one that it may read.
    fn check(&self, workspace: &Workspace, rules: &Rules) -> Result<()> {
        let (place, path) = (workspace.locate(&self.path)?, &self.path);
        let is_readable = self.kind == Kind::Add || workspace.may_read(&place, "read_file", rules) == Verdict::Allow;
        ensure!(is_readable, denied(format!("a patch would read {path}, which may not be read unasked")));
        let removes = self.kind == Kind::Delete || self.move_to.is_some();
        ensure!(
            !(removes && crate::paths::resolve(&workspace.cwd, path).is_symlink()),
            "{path} is a link, which a patch cannot move or delete"
        );
        Ok(())
    }

    fn apply(&self, text: &str) -> Result<String> {
        let (mark, text) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
        let old: Vec<&str> = text.split_inclusive('\n').collect();
        let newline = if old.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
        let (mut new, mut next) = (Vec::new(), 0);
        for (number, hunk) in (1..).zip(&self.hunks) {
            let start = hunk.find(&old, next).with_context(|| format!("hunk {number} of {}", self.path))?;
            new.extend(&old[next..start]);
            next = start;
            for (mark, line) in &hunk.lines {
                match mark {
                    '+' => new.push(line.as_str()),
                    ' ' => new.push(old[next]),
                    _ => {}
                }
                next += usize::from(*mark != '+');
            }
        }
        new.extend(&old[next..]);
        let ends_in_newline =
            self.hunks.last().and_then(|hunk| hunk.ends_in_newline).unwrap_or(text.is_empty() || text.ends_with('\n'));
        let ended = new.into_iter().flat_map(|line| [line, if line.ends_with('\n') { "" } else { newline }]);
        let whole: String = [mark].into_iter().chain(ended).collect();
        Ok(whole.strip_suffix(newline).filter(|_| !ends_in_newline).unwrap_or(&whole).into())
    }
}

impl Hunk {
    fn find(&self, lines: &[&str], mut from: usize) -> Result<usize> {
        if let Some(anchor) = &self.anchor {
            from += lines[from..]
                .iter()
                .position(|line| line.contains(anchor.as_str()))
                .with_context(|| format!("no line holds `{anchor}`"))?;
        }
        let wanted: Vec<&str> =
            self.lines.iter().filter(|(mark, _)| *mark != '+').map(|(_, line)| line.trim_end()).collect();
        if wanted.is_empty() {
            return Ok(self
                .line
                .or(self.anchor.as_ref().map(|_| from + 1))
                .unwrap_or(lines.len())
                .clamp(from, lines.len()));
        }
        let fits = |start: &usize| wanted.iter().zip(&lines[*start..]).all(|(wanted, line)| *wanted == line.trim_end());
        let starts: Vec<usize> = (from..(lines.len() + 1).saturating_sub(wanted.len())).filter(fits).collect();
        match (&starts[..], self.line) {
            ([], _) => bail!("the file does not hold these lines now:\n{}", wanted.join("\n")),
            ([only], _) => Ok(*only),
            (_, Some(line)) => {
                Ok(starts.iter().copied().min_by_key(|start| (start + 1).abs_diff(line)).unwrap_or(from))
            }
            ([.., last], _) if self.is_at_end => Ok(*last),
            ([first, ..], _) if self.anchor.is_some() => Ok(*first),
            _ => bail!("its lines occur {} times; add unchanged lines around them", starts.len()),
        }
    }
}

/// Works out every file's new text, and changes nothing.
pub fn plan(sections: Vec<Section>, workspace: &Workspace, rules: &Rules) -> Result<Vec<FileWrite>> {
    let mut writes: Vec<FileWrite> = Vec::new();
    let place = |writes: &mut Vec<FileWrite>, path: &str| -> Result<usize> {
        let fresh = workspace.unchanged(path)?;
        Ok(writes.iter().position(|write| write.path == fresh.path).unwrap_or_else(|| {
            writes.push(fresh);
            writes.len() - 1
        }))
    };
    for section in sections {
        section.check(workspace, rules)?;
        let index = place(&mut writes, &section.path)?;
        writes[index].after = match (section.kind, &writes[index].after) {
            (Kind::Add, None) => Some(section.apply("")?),
            (Kind::Add, Some(_)) => bail!("{} exists already", section.path),
            (_, None) => bail!("{} does not exist", section.path),
            (Kind::Update, Some(text)) => Some(section.apply(text)?),
            (Kind::Delete, Some(text)) => section.apply(text).map(|_| None)?,
        };
        if let Some(path) = &section.move_to {
            let (text, target) = (writes[index].after.take(), place(&mut writes, path)?);
            ensure!(writes[target].after.is_none(), "{path} exists already");
            (writes[target].after, writes[target].mode) = (text, writes[index].mode);
        }
    }
    writes.retain(|write| write.before != write.after);
    ensure!(!writes.is_empty(), "it would change nothing");
    Ok(writes)
}
