//! Several things at once: other sessions, and comparisons.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use futures_util::future::join_all;

use super::run::CommandRun;
use crate::command::Parallel;
use crate::engine::job::Job;
use crate::engine::model_request::ReplyBranch;
use crate::engine::open_session::{OpenSession, Update};
use crate::protocol::{Closing, EventKind, Finished, Heading, Notice, Output, Problem, Progress};
use crate::session::{Change, Message, ModelName, NodeId, Session};
use crate::store::unfinished::ReplyUse;

impl CommandRun {
    pub(super) async fn parallel(&self, command: Parallel) -> Result<()> {
        match command {
            Parallel::Tell { name, text } => {
                let other = self.other_session(&name).await?;
                let settings = other.read(|session| session.top().settings.clone());
                let files = self.read_mentions(&text, &settings).await?;
                self.confirm_size(&text, &files, Some(&other), std::slice::from_ref(&settings.model)).await?;
                let is_queued = self.send_with(&other, &text, files)?;
                self.leave_turn_in_background();
                self.tell(Notice::Told { session: other.name(), is_queued });
            }
            Parallel::Wait(name) => self.wait(name).await?,
            Parallel::Pull(name) => self.pull(&self.other_session(&name).await?)?,
            Parallel::Compare { models, text } => self.compare(&models, &text).await?,
            Parallel::Pick(number) => self.pick(number)?,
        }
        Ok(())
    }

    /// An open session, or else this project's stored one of that name.
    async fn other_session(&self, name: &str) -> Result<Rc<OpenSession>> {
        match self.core.find_open(name) {
            Some(session) => Ok(session),
            None => self.core.open_stored(&self.stored_id_here(name).await?),
        }
    }

    async fn wait(&self, name: Option<String>) -> Result<()> {
        let other = name.map(|name| self.core.open_session(&name)).transpose()?;
        self.deliver().await?;
        match other {
            Some(other) => self.core.until(|| !other.is_busy()).await,
            None => self.core.all_idle(&self.client).await,
        }
        Ok(())
    }

    fn pull(&self, other: &Rc<OpenSession>) -> Result<()> {
        let session = self.session();
        ensure!(!Rc::ptr_eq(other, &session), Problem::PullFromSelf(other.name()));
        ensure!(!other.is_busy(), Problem::PullFromBusy(other.name()));
        let messages = other.read(Session::last_outline);
        ensure!(messages.last().is_some_and(Message::is_answer), Problem::NothingToPull(other.name()));
        let mut chain = self.read(|session| session.tree.chain(session.head()));
        for message in messages {
            chain.say(session.top_frame(), message.without_usage());
        }
        self.change("/pull", chain.finish())?;
        self.print(Output::Pulled(other.name()));
        self.tell_each(session.tail(1));
        Ok(())
    }

    async fn compare(&self, typed_models: &[String], text: &str) -> Result<()> {
        let models = typed_models.iter().map(|typed| self.model_name(typed)).collect::<Result<Vec<_>>>()?;
        let files = self.read_mentions(text, &self.settings_with(models.first())).await?;
        self.confirm_size(text, &files, Some(&self.session()), &models).await?;
        let mut changes = self.read(|session| session.prompt_with(session.top().id, text, files));
        changes.push(Change::Choices(Vec::new()));
        self.change("/compare", changes)?;
        self.start(async move |job| job.compare(&models).await)
    }

    fn pick(&self, number: usize) -> Result<()> {
        let choices = self.read(|session| session.undoable.choices.clone());
        ensure!(!choices.is_empty(), Problem::NoComparison);
        let choice = number.checked_sub(1).and_then(|index| choices.get(index));
        let id = choice.ok_or(Problem::NoSuchAnswer(choices.len()))?.ok_or(Problem::AnswerFailed(number))?;
        let is_of_this_frame = self.read(|session| session.tree.node(id).frame == session.top().id);
        ensure!(is_of_this_frame, Problem::ComparisonInOtherFrame);
        let has_left_branch = !choices.contains(&self.read(Session::head));
        let changes = self.read(|session| {
            let visibility = session.visibility();
            visibility.version(session.tree.node(id)).map(|_| visibility.branch(Some(id)).finish())
        });
        self.change("/pick", changes.ok_or(Problem::NoComparison)?)?;
        self.print(Output::Picked { number, has_left_branch });
        Ok(())
    }
}

struct ComparedAnswer {
    finished: Finished,
    /// `None` if it has no text to go on from.
    head: Option<NodeId>,
    closing: Box<Closing>,
}

impl Job {
    async fn compare(&self, models: &[ModelName]) -> Result<Finished> {
        let prompt = self.read_frame(|frame| frame.head);
        let answered = Cell::new(0);
        let show_progress = || {
            self.emit(EventKind::Progress(Some(Progress::Comparing { answered: answered.get(), total: models.len() })));
        };
        show_progress();
        let ask = async |(number, model): (usize, &ModelName)| {
            let answer = self.ask_for_comparison(model, prompt).await;
            self.show_answer(number, model, &answer);
            answered.update(|count| count + 1);
            show_progress();
            answer
        };
        let answers = join_all((1..).zip(models).map(ask)).await;
        self.emit(EventKind::Progress(None));

        let choices: Vec<Option<NodeId>> = answers.iter().map(|answer| answer.as_ref().ok()?.head).collect();
        let first = choices.iter().position(Option::is_some);
        let head = first.map_or(prompt, |index| choices[index]);
        self.keep(Update::of(vec![Change::Head(head), Change::Choices(choices)]))?;
        self.synced().await?;
        match first.map(|index| (index, &answers[index])) {
            Some((index, Ok(answer))) => {
                self.emit(Notice::GoingOnFromAnswer(index + 1));
                Ok(answer.finished.clone())
            }
            _ if self.control.cancel.is_cancelled() => bail!(Problem::Interrupted),
            _ => bail!(self.budget.ensure_not_refused().err().unwrap_or(Problem::NoModelAnswered)),
        }
    }

    async fn ask_for_comparison(&self, model: &ModelName, prompt: Option<NodeId>) -> Result<ComparedAnswer> {
        let started = Instant::now();
        let mut branch = ReplyBranch::new(self.model(model).await?, prompt, ReplyUse::Choice);
        let finished = self.run(&mut branch).await?;
        let head = branch.head.filter(|_| !finished.text.is_empty());
        Ok(ComparedAnswer { closing: self.closing(&branch, finished.stop, started), finished, head })
    }

    fn show_answer(&self, number: usize, model: &ModelName, answer: &Result<ComparedAnswer>) {
        self.emit(EventKind::Heading(Heading::Answer { number, model: model.clone() }));
        match answer {
            Ok(answer) => {
                self.emit(EventKind::Text(answer.finished.text.clone()));
                self.emit(EventKind::Closing(answer.closing.clone()));
            }
            Err(error) => self.emit(Notice::AnswerFailed(self.core.describe(error))),
        }
    }
}
