//! Getting leave for a call or an attachment: from the rules, from an earlier answer, or from the user.

use anyhow::{Result, bail};

use super::job::Job;
use super::{Answer, Engine, Question, Seat};
use crate::session::{Call, Outcome, Setup};
use crate::tool::mcp::Server;
use crate::tool::{self, Action, Ground, Judgement, Place, Refusal, Verdict, Workspace};

/// What the user would be asked.
struct Approval<'a> {
    /// The tool that a rule would have to name.
    tool: &'a str,
    judgement: Judgement,
    question: Question,
    /// The one command or path that an answer for the session covers; otherwise it covers every call.
    only: Option<String>,
}

impl<'a> Approval<'a> {
    fn of_reading(place: &Place, judgement: Judgement, text: String) -> Self {
        let path = place.absolute.display().to_string();
        let question = Question { text, exhibit: path.clone(), ..Question::default() };
        Self { tool: "read_file", judgement, question, only: Some(path) }
    }
}

impl Engine {
    async fn approve(&self, seat: &Seat, turn: Option<u64>, approval: Approval<'_>) -> Result<(), Refusal> {
        let Approval { tool, judgement, question, only } = approval;
        let refusal = || Refusal::new(Outcome::Denied, judgement.refusal(tool));
        let offer = if only.is_some() { "this very call".into() } else { format!("every {tool} call") };
        let grant = (tool.to_owned(), only);
        match judgement.verdict {
            Verdict::Allow => return Ok(()),
            Verdict::Deny => return Err(refusal()),
            Verdict::Ask if seat.grants.borrow().contains(&grant) => return Ok(()),
            Verdict::Ask => {}
        }
        match self.ask(seat, turn, Question { for_session: Some(offer), ..question }).await {
            None => return Err(refusal()),
            Some(Answer::Deny) => return Err(Refusal::new(Outcome::Denied, "the user declined")),
            Some(Answer::Session) => drop(seat.grants.borrow_mut().insert(grant)),
            Some(Answer::Once) => {}
        }
        Ok(())
    }

    /// Typing a path is leave enough, unless the file is confidential: a script or a macro may have typed it.
    pub(super) async fn approve_attachment(&self, seat: &Seat, typed: &str) -> Result<()> {
        let workspace = Workspace::new(&self.paths, None);
        // A path that leads nowhere is reported by the attempt to read it.
        let Ok(place) = workspace.follow(&self.paths.resolve(typed)) else { return Ok(()) };
        let access = workspace.may_read(&place, &self.rules);
        if !access.is_confidential || !place.absolute.is_file() {
            return Ok(());
        }
        let text = format!("{typed} may hold a secret. Send it to the model?");
        if let Err(refusal) = self.approve(seat, None, Approval::of_reading(&place, access.judgement, text)).await {
            bail!("{typed} was not attached: {refusal}");
        }
        Ok(())
    }
}

impl Job {
    async fn approve(&self, approval: Approval<'_>) -> Result<(), Refusal> {
        self.engine.approve(&self.audience, Some(self.control.turn), approval).await
    }

    /// Checks a call, and returns what it will do once it has leave.
    pub async fn admit(
        &self,
        call: &Call,
        setup: &Setup,
        servers: &[std::rc::Rc<Server>],
        workspace: &Workspace,
    ) -> Result<Action, Refusal> {
        let spec = setup.tools.iter().find(|spec| spec.name == call.name);
        let spec =
            spec.ok_or_else(|| Refusal::new(Outcome::Unavailable, format!("no tool called {} is loaded", call.name)))?;
        let served = servers
            .iter()
            .find_map(|server| Some((server, &server.tools.iter().find(|(spec, _)| spec.name == call.name)?.1)));
        let mut action = match served {
            Some((server, tool)) => Action::mcp(call, &server.name, tool, &spec.parameters)?,
            None => {
                self.approve_patched_files(call, workspace).await?;
                Action::built_in(call, workspace)?
            }
        };
        if let Action::Write(edit) = &mut action {
            self.seat.read(|session| edit.check_against(session, workspace))?;
            edit.protect_secrets(workspace, &self.engine.rules, |text| self.engine.client.redact(text.into()) != text)?;
        }
        let judgement = action.judge(&call.name, workspace, &self.engine.rules);
        let (exhibit, language) = action.exhibit();
        let is_for_good = matches!(&action, Action::Write(edit) if !edit.can_be_undone());
        let warning =
            if is_for_good { " It replaces text that may be secret, so /undo will keep no copy." } else { "" };
        let is_singled_out = is_for_good || matches!(judgement.ground, Ground::Secret(_));
        let only = (is_singled_out || matches!(action, Action::Read(_) | Action::Shell(_))).then(|| action.target());
        let question =
            Question { text: format!("Allow {}?{warning}", call.name), exhibit, language, ..Question::default() };
        self.approve(Approval { tool: &call.name, judgement, question, only }).await?;
        Ok(action)
    }

    /// Whether a hunk fits tells the model what a file holds, so it needs leave to read the file.
    async fn approve_patched_files(&self, call: &Call, workspace: &Workspace) -> Result<(), Refusal> {
        for place in tool::files_read_by_patch(call, workspace)? {
            let judgement = workspace.may_read(&place, &self.engine.rules).judgement;
            let approval = Approval::of_reading(&place, judgement, format!("Allow {} to read this file?", call.name));
            if let Err(Refusal { outcome, reason }) = self.approve(approval).await {
                let path = workspace.named(&place.absolute).display();
                return Err(Refusal::new(
                    outcome,
                    format!("a patch would read {path}, which may not be read unasked: {reason}"),
                ));
            }
        }
        Ok(())
    }
}
