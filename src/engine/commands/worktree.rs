//! `/worktree diff` and `/worktree apply`.

use anyhow::Result;

use super::run::CommandRun;
use crate::protocol::{Notice, Output, Problem};
use crate::tool::Hooks;
use crate::tool::worktree::Work;

impl CommandRun {
    async fn work(&self) -> Result<Work> {
        let session = self.session();
        let folder = session.read(|session| session.header.worktree.clone()).ok_or(Problem::NoWorktree)?;
        Work::find(folder.as_ref(), &session.project.paths.project, &session.project.environment).await
    }

    pub(super) async fn show_worktree(&self) -> Result<()> {
        self.print(Output::WorktreeDiff(self.work().await?.diff().await?));
        Ok(())
    }

    pub(super) async fn apply_worktree(&self) -> Result<()> {
        self.session().ensure_idle()?;
        let session = self.session();
        let project = session.project.workspace(None);
        let hooks = Hooks::of(&project);
        let work = self.work().await?;
        let changes = work.new_changes().await?;
        let apply = async {
            let transaction = self.core.prepare_files(&session, &project, changes).await?.with_receipt(work.receipt());
            let names = self.core.commit_with_files(&session, None, transaction).await?.finish().await?;
            work.note_applied(&names, &project.cwd).await?;
            Ok(names)
        };
        self.print(Output::WorktreeApplied(self.unstoppable(apply).await?));
        if let Some(path) = hooks.first_changed() {
            self.tell(Notice::HooksChanged(path.display().to_string()));
        }
        Ok(())
    }
}
