//! `/steer` and `/queue`.

use anyhow::{Result, ensure};

use super::run::CommandRun;
use crate::command::Queue;
use crate::engine::open_session::Update;
use crate::protocol::{Output, Problem, QueueItem, QueueState};
use crate::session::{Change, Queued, Stop, Text, TypedSigns};

impl CommandRun {
    pub(super) async fn queue(&self, command: Queue) -> Result<()> {
        let session = self.session();
        match command {
            Queue::Steer(text) => self.steer(&text).await?,
            Queue::List => self.list_queue(),
            Queue::Edit { number, text } => {
                let item = Queued { text: Text::new(&text), signs: TypedSigns::default(), ..self.queue_item(number)? };
                self.core.commit(&session, Update::of(vec![Change::Enqueue(item)]))?;
                self.list_queue();
            }
            Queue::Drop(number) => {
                let item = self.queue_item(number)?;
                self.core.commit(&session, Update::of(vec![Change::Dequeue(item.id)]))?;
                session.due.borrow_mut().remove(&item.id);
                // Whoever queued it may be waiting for it.
                self.core.state_changed.notify_waiters();
                self.print(Output::Dropped(item.text.get().into()));
            }
            Queue::Send => self.send_queue().await?,
        }
        Ok(())
    }

    async fn steer(&self, text: &str) -> Result<()> {
        let session = self.session();
        let attachments = self.mentioned_files(text, &self.settings()).await?;
        let Some(job) = session.job_in_view().filter(|job| job.can_steer.get()) else {
            return self.send_with(&session, text, attachments).map(drop);
        };
        let id = self.core.enqueue(&session, Queued { attachments, ..session.next_queue_item(text) })?;
        self.set_ticket(session.make_due(id));
        job.steers.borrow_mut().push(id);
        job.stop_waiting.borrow().cancel();
        Ok(())
    }

    /// Messages go out by themselves, one after another. A held line may be a command, so each waits for the last turn.
    async fn send_queue(&self) -> Result<()> {
        let session = self.session();
        let items = session.left_in_queue(session.top_frame());
        ensure!(!items.is_empty(), Problem::NothingQueued);
        let (lines, messages): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| item.is_line);
        for message in messages {
            self.set_ticket(session.make_due(message.id));
        }
        self.core.send_next_due(&session, session.top_frame());
        for line in lines {
            if self.wait_for_turn().await? == Some(Stop::Interrupted) {
                break;
            }
            // An earlier line may have dropped or sent it.
            if session.read(|stored| stored.queue.contains(&line)) {
                let input = self.core.parse(&line.text.get(), &line.signs)?;
                self.core.keep(&session, Update::of(vec![Change::Dequeue(line.id)]))?;
                self.mentions.replace(line.signs.mentions);
                self.carry_out(input).await?;
            }
        }
        Ok(())
    }

    fn queue_item(&self, number: usize) -> Result<Queued, Problem> {
        self.read(|session| {
            let item = number.checked_sub(1).and_then(|index| session.queue.get(index));
            item.cloned().ok_or(Problem::NoQueueItem { number, length: session.queue.len() })
        })
    }

    fn list_queue(&self) {
        let open = self.session();
        let mut items = Vec::new();
        for item in open.read(|session| session.queue.clone()) {
            let state = if open.read(|session| session.frame_for(&item)) != open.top_frame() {
                QueueState::ForAnotherFrame
            } else if open.due.borrow().contains_key(&item.id) {
                QueueState::Due
            } else {
                QueueState::Held
            };
            items.push(QueueItem { text: item.text.get().into(), state });
        }
        self.print(Output::Queue(items));
    }
}
