//! Push and pop.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::Context;
use crate::command::Stack;
use crate::engine::summary::transcript;
use crate::engine::turn::Lane;
use crate::engine::{Engine, Finished, Kind, Seat};
use crate::session::{Change, Frame, Node, Push, Retain, one_line};
use crate::words;

impl Context {
    pub(super) async fn stack(&self, command: Stack) -> Result<()> {
        let system = |name: Option<String>| name.map(|name| self.engine.config.system_prompt(&name)).transpose();
        match command {
            Stack::Show => self.draw_stack(),
            Stack::Push { keep_tools, keep_prompts, keep_history, system_prompt, model } => {
                let model = model.map(|typed| self.model_name(&typed)).transpose()?;
                let is_other_model = model.is_some();
                let push = Push { keep_tools, keep_prompts, keep_history, system: system(system_prompt)?, model };
                self.change("/push", self.read(|session| session.push(push)))?;
                self.print(format!("Pushed. {}.", self.engine.describe(&self.seat)));
                if is_other_model {
                    self.engine.forewarn(&self.seat);
                }
            }
            Stack::Pop { retain, replace } => self.pop(retain, replace)?,
            Stack::Transform { prefix, response, replace } => {
                self.ensure_poppable()?;
                let flaw =
                    self.read(|session| flaw(session.tree.own(session.top()).find(|node| node.message.is_answer())));
                self.change(
                    "/session pop_and_transform",
                    self.read(|session| session.pop_and_transform(&prefix, &response, replace))?,
                )?;
                self.print(popped(
                    &self.engine,
                    &self.seat,
                    &format!("the last reply, as your message{flaw}"),
                    replace,
                ));
                self.engine.offer_queue(&self.seat);
            }
            Stack::Reset { system_prompt } => {
                let mut settings = self.engine.configured(self.read(|session| session.settings().model.clone()));
                settings.system = system(system_prompt)?.map(Into::into).or(settings.system);
                self.change(
                    "/session reset",
                    [vec![Change::Head(None)], self.read(|session| session.settings().changes_to(&settings))].concat(),
                )?;
                self.print("This frame starts afresh; /undo brings it back.");
            }
            Stack::Save { path, stack, force } => self.save(&path, stack, force)?,
            Stack::Load { path, tail, options } => self.load(&path, tail, options).await?,
        }
        Ok(())
    }

    fn ensure_poppable(&self) -> Result<()> {
        self.seat.ensure_idle()?;
        self.read(|session| {
            session.parent()?;
            ensure!(
                session.queued_here().next().is_none(),
                "this frame still has queued messages; `/queue send` sends them and `/queue drop N` removes one"
            );
            Ok(())
        })
    }

    fn pop(&self, retain: Retain, replace: bool) -> Result<()> {
        self.ensure_poppable()?;
        let source = self
            .read(|session| (retain == Retain::Summary).then(|| transcript(&session.own())))
            .filter(|said| !said.is_empty());
        let Some(source) = source else {
            self.print(commit_pop(&self.engine, &self.seat, retain, replace, None)?);
            self.engine.offer_queue(&self.seat);
            return Ok(());
        };
        self.start(async move |job| {
            let summary = job.summarise(&mut Lane::new(job.own_model().await?, None), &source, None).await?;
            ensure!(
                job.seat.read(|session| session.queued_here().next().is_none()),
                "a message was queued for this frame meanwhile, so it was not popped"
            );
            let said = commit_pop(&job.engine, &job.seat, retain, replace, Some(&summary))?;
            job.emit(Kind::Text(summary.clone()));
            job.emit(Kind::Output(said));
            Ok(Finished { text: summary, ..Finished::default() })
        })
    }

    fn draw_stack(&self) {
        self.print(self.read(|session| {
            let row = |frame: &Frame| {
                let (settings, mark) = (&frame.settings, if frame.id == session.top().id { '*' } else { ' ' });
                let latest = session.tree.own(frame).find_map(|node| node.message.as_title()).unwrap_or_default();
                let system = settings
                    .system
                    .as_ref()
                    .map_or(String::new(), |system| format!("system: {}", one_line(system, 24)));
                let tools = if settings.tools == Default::default() {
                    String::new()
                } else {
                    format!("tools: {}", settings.tools)
                };
                [
                    format!("{mark} {}", frame.depth),
                    settings.model.to_string(),
                    words::count(session.tree.exchanges(frame.head), "exchange"),
                    system,
                    tools,
                    one_line(&latest, 40),
                ]
            };
            words::columns(session.frames().map(row).collect::<Vec<_>>().into_iter().rev())
        }));
    }
}

fn commit_pop(
    engine: &Engine,
    seat: &Rc<Seat>,
    retain: Retain,
    replace: bool,
    summary: Option<&str>,
) -> Result<String> {
    let (changes, count) = seat.read(|session| session.pop(retain, replace, summary))?;
    engine.commit(seat, Some("/pop"), changes)?;
    let what = match retain {
        _ if count == 0 => return Ok(popped(engine, seat, "nothing", replace)),
        Retain::None | Retain::LastFull => "the last exchange",
        Retain::LastOutline => "the last question and its reply",
        Retain::Session => "everything since the push",
        Retain::SessionOutline => "the first question and the last reply",
        Retain::Summary => "the first question and a summary",
    };
    let flaw = seat.read(|session| flaw(session.tree.get(session.head())));
    Ok(popped(engine, seat, &format!("{what} ({}{flaw})", words::count(count, "message")), replace))
}

/// What is wrong with the last of the messages that a pop brings back.
fn flaw(last: Option<&Node>) -> String {
    match last.map(|node| &node.message) {
        Some(message) if !message.is_answer() => "; there was no reply".into(),
        message => message
            .and_then(|message| message.shortfall())
            .map_or(String::new(), |shortfall| format!("; the reply was {shortfall}")),
    }
}

fn popped(engine: &Engine, seat: &Seat, what: &str, replace: bool) -> String {
    let replaced = if replace { " The parent's history was replaced; /undo restores it." } else { "" };
    format!("Popped, and brought back {what}.{replaced} {}.", engine.describe(seat))
}
