//! Several things at once: the queue, other sessions, asides and comparisons.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};
use futures_util::future::join_all;

use super::Context;
use crate::command::Juggle;
use crate::engine::job::{Interrupted, Job};
use crate::engine::turn::Lane;
use crate::engine::{Finished, Kind, Seat};
use crate::session::{Change, ModelName, NodeId, Queued, Session, Text, one_line};
use crate::words;

impl Context {
    pub(super) async fn juggle(&self, command: Juggle) -> Result<()> {
        let (engine, seat) = (&self.engine, &self.seat);
        match command {
            Juggle::Steer(text) => self.steer(&text)?,
            Juggle::Queue => self.list_queue(),
            Juggle::EditQueued { number, text } => {
                engine.commit(
                    seat,
                    None,
                    vec![Change::Enqueue(Queued { text: Text::new(&text), ..self.queued(number)? })],
                )?;
                self.list_queue();
            }
            Juggle::DropQueued(number) => {
                let item = self.queued(number)?;
                engine.commit(seat, None, vec![Change::Dequeue(item.id)])?;
                seat.due.borrow_mut().remove(&item.id);
                self.print(format!("Dropped: {}", one_line(&item.text.get(), 60)));
            }
            Juggle::SendQueued => {
                let ticket = engine.release_queue(seat).context("nothing is queued for this frame")?;
                self.done.borrow_mut().ticket = Some(ticket);
            }
            Juggle::Tell { name, text } => {
                let other = self.other(&name)?;
                let (was_busy, ticket) = (other.is_busy(), engine.send(&other, &text)?);
                self.notice(format!("{} {}.", if was_busy { "Queued for" } else { "Sent to" }, other.name()));
                let mut done = self.done.borrow_mut();
                (done.ticket, done.is_elsewhere) = (Some(ticket), true);
            }
            Juggle::Wait(None) => engine.all_idle().await,
            Juggle::Wait(Some(name)) => {
                let other = engine.seat(&name)?;
                engine.until(|| !other.is_busy()).await;
            }
            Juggle::Pull(name) => self.pull(&self.other(&name)?)?,
            Juggle::Aside(text) => self.aside(text)?,
            Juggle::Compare { models, text } => {
                let models = models.iter().map(|typed| self.model_name(typed)).collect::<Result<Vec<_>>>()?;
                self.change(
                    "/compare",
                    [self.read(|session| session.prompt(&text)), vec![Change::Choices(Vec::new())]].concat(),
                )?;
                self.start(async move |job| job.compare(&models).await)?;
            }
            Juggle::Pick(number) => {
                let choices = self.read(|session| session.view.choices.clone());
                ensure!(!choices.is_empty(), "there is no comparison to pick from; /compare makes one");
                let choice = choices
                    .get(number.wrapping_sub(1))
                    .with_context(|| format!("the comparison has answers 1 to {}", choices.len()))?;
                let id = choice.with_context(|| format!("answer {number} failed, so it cannot be picked"))?;
                ensure!(
                    self.read(|session| session.tree.node(id).frame == session.top().id),
                    "the last comparison was made in another frame"
                );
                let has_moved_on = !choices.contains(&self.read(Session::head));
                self.change("/pick", vec![Change::Head(Some(id))])?;
                let left = if has_moved_on {
                    " What was said since the comparison is left on its own branch; /undo returns there."
                } else {
                    ""
                };
                self.print(format!("Going on from answer {number}.{left}"));
            }
        }
        Ok(())
    }

    /// An open session, or else this project's stored one of that name.
    fn other(&self, name: &str) -> Result<Rc<Seat>> {
        self.engine.find_seat(name).map_or_else(|| self.engine.open_stored(&self.stored_here(name)?), Ok)
    }

    fn steer(&self, text: &str) -> Result<()> {
        let control = self.seat.job.borrow().clone().filter(|control| control.can_steer.get());
        let Some(control) = control else { return self.send(text) };
        let (id, ticket) = self.engine.enqueue(&self.seat, text)?;
        control.steers.borrow_mut().push(id);
        control.wake.borrow().cancel();
        self.done.borrow_mut().ticket = Some(ticket);
        Ok(())
    }

    fn queued(&self, number: usize) -> Result<Queued> {
        self.read(|session| {
            session
                .queue
                .get(number.wrapping_sub(1))
                .cloned()
                .with_context(|| format!("there is no item {number}: the queue holds {}", session.queue.len()))
        })
    }

    fn list_queue(&self) {
        let table = self.read(|session| {
            let state = |item: &Queued| match self.seat.due.borrow().contains_key(&item.id) {
                _ if item.frame != session.top().id => "(for another frame)",
                true => "",
                false => "(held)",
            };
            words::columns((1..).zip(&session.queue).map(|(number, item): (usize, _)| {
                [number.to_string(), one_line(&item.text.get(), 200), state(item).into()]
            }))
        });
        self.print(if table.is_empty() { "The queue is empty.".into() } else { table });
    }

    fn pull(&self, other: &Rc<Seat>) -> Result<()> {
        let name = other.name();
        ensure!(!Rc::ptr_eq(other, &self.seat), "{name} is this session; name another");
        ensure!(!other.is_busy(), "{name} is still busy with a reply; `/wait {name}` first");
        let messages = other.read(Session::last_outline);
        ensure!(messages.last().is_some_and(|last| last.is_answer()), "{name} has no answered exchange to pull");
        let (mut chain, frame) = self.read(|session| (session.tree.chain(session.head()), session.top().id));
        for message in messages {
            chain.say(frame, message.without_usage());
        }
        self.change("/pull", chain.finish())?;
        self.print(format!("Pulled the last exchange of {name}."));
        self.engine.show_tail(&self.seat, 1);
        Ok(())
    }

    fn aside(&self, text: String) -> Result<()> {
        let (mut chain, frame) = self.read(|session| (session.tree.chain(session.head()), session.top().id));
        let asked = chain.say(frame, crate::session::Message::user(&text));
        self.change("/aside", chain.changes)?;
        self.start(async move |job| {
            job.emit(Kind::Heading("aside, kept out of the history".into()));
            let mut lane = Lane::new(job.own_model().await?, Some(asked));
            let finished = job.run(&mut lane).await;
            job.keep(lane.head.map(Change::Aside).into_iter().collect())?;
            finished
        })
    }
}

impl Job {
    async fn compare(&self, models: &[ModelName]) -> Result<Finished> {
        let (prompt, answered) = (self.seat.read(Session::head), Cell::new(0));
        let progress = || self.emit(Kind::Progress(format!("{} of {} answered", answered.get(), models.len())));
        let ask = async |name| -> Result<(Finished, Option<NodeId>, String)> {
            let started = Instant::now();
            let mut lane = Lane { is_quiet: true, ..Lane::new(self.model(name).await?, prompt) };
            let finished = self.run(&mut lane).await;
            answered.update(|count| count + 1);
            progress();
            let finished = finished?;
            let cost =
                if lane.spent.cost.paid > 0 { String::new() } else { format!(" · cost {}", words::cost(&lane.spent)) };
            let closing = self.closing(&lane, finished.stop, started) + &cost;
            Ok((finished, lane.head, closing))
        };
        progress();
        let answers = join_all(models.iter().map(ask)).await;
        let usable = |answer: &Result<(Finished, Option<NodeId>, String)>| {
            answer.as_ref().ok().filter(|(finished, ..)| !finished.text.is_empty())?.1
        };
        let choices: Vec<_> = answers.iter().map(usable).collect();
        let first = choices.iter().position(Option::is_some);
        self.keep(vec![Change::Head(first.map_or(prompt, |index| choices[index])), Change::Choices(choices)])?;
        for ((number, name), answer) in (1..).zip(models).zip(&answers) {
            self.emit(Kind::Heading(format!("{number}. {name}")));
            match answer {
                Ok((finished, _, closing)) => [Kind::Text(finished.text.clone()), Kind::Closing(closing.clone())]
                    .into_iter()
                    .for_each(|kind| self.emit(kind)),
                Err(error) => self.notice(format!("Failed: {error:#}")),
            }
        }
        match first.and_then(|index| Some((index, answers.into_iter().nth(index)?.ok()?.0))) {
            Some((index, finished)) => {
                self.notice(format!("Going on from answer {}; /pick N chooses another.", index + 1));
                Ok(finished)
            }
            None if self.control.cancel.is_cancelled() => Err(Interrupted.into()),
            None => bail!("no model answered. Your prompt is kept"),
        }
    }
}
