//! `/worktree diff` and `/worktree apply`.

use anyhow::Result;

use super::run::Run;
use crate::engine::desk::file_changes;
use crate::protocol::{Error, Notice, Output};
use crate::tool::GitHooks;
use crate::tool::worktree::Work;

async fn work(run: &Run) -> Result<Work> {
    let session = run.session();
    let folder = session.read(|session| session.header.worktree.clone()).ok_or_else(|| {
        Error::invalid("this session has no worktree").with_hint("`/session new NAME worktree=yes` makes one that has")
    })?;
    run.wait(Work::find(folder.as_ref(), &session.project.paths.project, &session.project.environment)).await?
}

pub async fn show_worktree(run: &Run) -> Result<()> {
    let diff = run.wait(work(run).await?.diff()).await??;
    run.print(if diff.is_empty() { "The worktree holds no new work.".into() } else { Output::Diff(diff) });
    Ok(())
}

pub async fn apply_worktree(run: &Run) -> Result<()> {
    run.with(|state, run| state[&run.session()].ensure_idle()).await?;
    let session = run.session();
    let project = session.project.workspace(None);
    let hooks = GitHooks::of(&project);
    let work = work(run).await?;
    let changes = run.wait(work.new_changes()).await??;
    let mut transaction = file_changes::prepare(&run.asker(), &project, changes).await?.with_receipt(work.receipt());
    transaction.commit(None)?;
    let names = transaction.finish().await?;
    work.note_applied(&names, &project.cwd).await?;
    if names.is_empty() {
        run.print("The project has all of the worktree's work already.");
    } else {
        run.print(format!("Applied to the project, and not committed: {}.", names.join(", ")));
    }
    if let Some(path) = hooks.first_changed() {
        run.tell(Notice::HooksChanged(path.display().to_string()));
    }
    Ok(())
}
