//! Looking at the tree, mending it, and taking it elsewhere.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};

use super::Context;
use crate::command::History;
use crate::engine::{Kind, Screen};
use crate::render::{export, outline};
use crate::session::{Change, FileWrite, Header, NodeId, Session, Settings, Snapshot};
use crate::words;

impl Context {
    pub(super) async fn history(&self, command: History) -> Result<()> {
        let find = |reference: &str| self.read(|session| session.find(reference).map(|node| node.id));
        match command {
            History::Show => self.print(self.read(outline::history)),
            History::Tree(None)
                if self.read(|session| !session.tree.nodes().is_empty()) && self.open_screen(Screen::Tree) => {}
            History::Tree(None) => self.print(self.read(outline::tree_text)),
            History::Tree(Some(reference)) => {
                let id = find(&reference)?;
                self.change("/tree", vec![Change::Head(Some(id))])?;
                self.print(format!(
                    "Now at m{id}: {}\nYour next message branches from here.",
                    self.read(|session| outline::gist(&session.tree.node(id).message))
                ));
            }
            History::Fork { name, at } => {
                let at = at.map(|reference| find(&reference)).transpose()?;
                let head = at.or_else(|| self.read(|session| self.head_to_fork(session, self.seat.is_busy())));
                let header = self.read(|session| session.header.clone());
                let snapshot = self.read(|session| session.snapshot_at(head));
                self.fork(name, &self.seat.name(), header, &snapshot)?;
            }
            History::Edit { message, text } => self.edit(find(&message)?, text)?,
            History::Delete(reference) => {
                let id = find(&reference)?;
                let (changes, count) = self.read(|session| session.delete(id))?;
                self.change_message("/delete", id, changes)?;
                self.print(format!(
                    "Took {} off this branch. The text stays on disk, in the journal: to erase it for good, /fork, then /session delete {}.",
                    words::count(count, "message"),
                    self.seat.name()
                ));
            }
            History::Copy(reference) => {
                let last = || {
                    self.read(|session| {
                        Some(session.tree.ancestry(session.head()).find(|node| node.message.is_answer())?.id)
                    })
                    .context("there is no reply to copy yet")
                };
                let id = reference.map_or_else(last, |reference| find(&reference))?;
                self.engine.emit(
                    &self.seat,
                    None,
                    Kind::Clipboard(self.read(|session| session.tree.node(id).message.editable())),
                );
            }
            History::Undo => self.travel(true).await?,
            History::Redo => self.travel(false).await?,
            History::Export { path, format, digressions, force } => {
                let paths = &self.engine.paths;
                let written =
                    self.read(|session| export::write(session, path.as_deref(), format, digressions, force, paths))?;
                self.print(format!("Exported to {}.", written.display()));
            }
        }
        Ok(())
    }

    fn change_message(&self, label: &str, id: NodeId, changes: Vec<Change>) -> Result<()> {
        let was_summarised = self.read(|session| session.is_summarised(id));
        self.change(label, changes)?;
        if was_summarised {
            self.notice(
                "A summary held that message, so it is off the branch too, and the model gets the messages themselves \
                 again. /compact writes a new summary.",
            );
        }
        Ok(())
    }

    /// A prompt that the original is still answering would be answered a second time in the fork.
    pub(super) fn head_to_fork(&self, original: &Session, is_at_work: bool) -> Option<NodeId> {
        let head = if is_at_work { original.head_before_open_exchange() } else { original.head() };
        if head != original.head() {
            self.notice(format!("The fork leaves out the last prompt, which {} has yet to answer.", original.name()));
        }
        head
    }

    /// Opens `snapshot` as a session of its own. Spending stays with the original.
    pub(super) fn fork(&self, name: Option<String>, original: &str, source: Header, snapshot: &Snapshot) -> Result<()> {
        name.iter().try_for_each(|name| self.engine.check_name(name))?;
        let name = name.unwrap_or_else(|| self.engine.free_name(&format!("{original}-fork"), None));
        let model = snapshot.frames[0].settings.model.clone();
        let header = Header { worktree: source.worktree, ..self.engine.header(&name, model.clone()) };
        let seat = self.engine.create(header, Some(Settings { model, ..Settings::default() }));
        self.engine.commit(&seat, None, seat.read(|session| session.graft(snapshot)))?;
        self.engine.add(&seat);
        self.arrive(&seat, "Forked into");
        Ok(())
    }

    fn edit(&self, id: NodeId, text: Option<String>) -> Result<()> {
        self.seat.ensure_idle()?;
        let Some(text) = text else {
            self.read(|session| session.edit(id, "anything"))?;
            let text = self.read(|session| session.tree.node(id).message.editable());
            ensure!(
                self.open_screen(Screen::Editor { message: format!("m{id}"), text }),
                "there is no terminal for an editor; write /edit N TEXT"
            );
            return Ok(());
        };
        self.change_message("/edit", id, self.read(|session| session.edit(id, &text))?)?;
        self.print("Edited; the earlier text stays in the tree.");
        Ok(())
    }

    async fn travel(&self, is_undo: bool) -> Result<()> {
        self.seat.ensure_idle()?;
        let (verb, change) = if is_undo { ("undo", Change::Undo) } else { ("redo", Change::Redo) };
        let step = self.read(
            |session: &Session| if is_undo { session.undo.last().cloned() } else { session.redo.last().cloned() },
        );
        let step = step.with_context(|| format!("there is nothing to {verb}"))?;
        let mut wanted: Vec<FileWrite> = step.writes.iter().map(|write| (**write).clone()).collect();
        if is_undo {
            wanted = reversed(wanted);
        }
        let restored = self
            .restore_files(wanted)
            .await
            .with_context(|| format!("cannot {verb} {}, so nothing changed", step.label))?;
        if let Err(error) = self.engine.commit(&self.seat, None, vec![change]) {
            self.restore_files(reversed(restored)).await.with_context(|| format!("{error:#}"))?;
            return Err(error);
        }
        let paths: Vec<&str> = restored.iter().map(|write| write.path.as_str()).collect();
        let files = if paths.is_empty() { String::new() } else { format!(" Restored {}.", paths.join(", ")) };
        self.print(format!(
            "{} {}.{files} {}.",
            if is_undo { "Undid" } else { "Redid" },
            step.label,
            self.engine.describe(&self.seat)
        ));
        Ok(())
    }

    /// Replays writes on the files as they are now, and returns those that changed something.
    async fn restore_files(&self, wanted: Vec<FileWrite>) -> Result<Vec<FileWrite>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let (workspace, mut files) = (self.engine.workspace(&self.seat), BTreeMap::<String, FileWrite>::new());
        for write in wanted {
            // A project that has moved is taken to be this one.
            let root = Path::new(&write.root);
            ensure!(
                root == workspace.root || !root.exists(),
                "it changed files in {}; start digress there",
                write.root
            );
            let present = workspace.present(&write.path)?;
            let file = files.entry(write.path.clone()).or_insert_with(|| FileWrite {
                before: present.clone(),
                after: present,
                ..write.clone()
            });
            // A write that a crash prevented has nothing to take back.
            if file.after != write.before && file.after != write.after {
                bail!("{} has changed since", write.path);
            }
            (file.after, file.mode) = (write.after, write.mode.or(file.mode));
        }
        let writes: Vec<_> = files.into_values().filter(|write| write.before != write.after).collect();
        workspace.write(&writes, async { Ok(()) }).await?;
        Ok(writes)
    }
}

/// The writes that take these back.
fn reversed(writes: Vec<FileWrite>) -> Vec<FileWrite> {
    writes.into_iter().rev().map(|write| FileWrite { before: write.after, after: write.before, ..write }).collect()
}
