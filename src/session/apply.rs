//! Folds records into a session. A live session and a replay take this same path.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Change, Digression, Frame, Message, NodeId, Record, Role, Session, Settings, Step};

impl Session {
    /// Applies a record that this session decided on.
    pub fn apply(&mut self, record: Record) {
        self.begin(record.at, record.label);
        record.changes.into_iter().for_each(|change| self.change(change));
    }

    /// Applies a record from a file, checking each change first.
    pub fn replay(&mut self, record: Record) -> Result<()> {
        self.begin(record.at, record.label);
        for change in record.changes {
            self.check(&change)?;
            self.change(change);
        }
        Ok(())
    }

    /// Applies what still makes sense of a record that follows lost lines. Empty messages stand in
    /// for the lost ones, up to `most_lost` of them, so that later parents resolve.
    pub fn salvage(&mut self, record: Record, most_lost: usize) {
        self.begin(record.at, record.label);
        for change in record.changes {
            if let Change::Say { id, .. } | Change::Link { id, .. } = change
                && id as usize <= most_lost
            {
                let mut parent = self.head();
                for lost in self.tree.next_id()..id {
                    let gap = Arc::new(Message::new(Role::Assistant, Vec::new()));
                    self.tree.add(parent.replace(lost), self.top().id, lost, gap);
                }
            }
            if self.check(&change).is_ok() {
                self.change(change);
            }
        }
    }

    fn begin(&mut self, at: u64, label: Option<String>) {
        self.log.begin_record(at, label.as_ref());
        self.updated = at;
        if let Some(label) = label {
            self.undo.push(Step { label, view: self.view.clone(), writes: Vec::new() });
            self.redo.clear();
        }
    }

    fn check(&self, change: &Change) -> Result<()> {
        let known = |id: &NodeId| {
            ensure!(self.tree.contains(*id), "it refers to message {id}, which no earlier line holds");
            Ok(())
        };
        let next = |id: &NodeId| {
            ensure!(*id == self.tree.next_id(), "message {id} comes where {} should", self.tree.next_id());
            Ok(())
        };
        match change {
            Change::Say { id, parent, .. } => next(id).and_then(|()| parent.iter().try_for_each(known))?,
            Change::Link { id, parent, of, .. } => {
                next(id).and_then(|()| parent.iter().chain([of]).try_for_each(known))?
            }
            Change::Head(head) => head.iter().try_for_each(known)?,
            Change::Aside(head) => known(head)?,
            Change::Choices(heads) => heads.iter().flatten().try_for_each(known)?,
            Change::Request(request) => {
                ensure!(self.setup.is_some(), "a request comes before any setup");
                request.head.iter().try_for_each(known)?;
            }
            Change::Push(id) => ensure!(*id > self.last_frame && *id < u32::MAX, "frame {id} is out of order"),
            Change::Pop => ensure!(self.top().below.is_some(), "it pops with nothing pushed"),
            Change::Undo => ensure!(!self.undo.is_empty(), "it undoes with nothing done"),
            Change::Redo => ensure!(!self.redo.is_empty(), "it redoes with nothing undone"),
            _ => {}
        }
        Ok(())
    }

    fn change(&mut self, change: Change) {
        self.log.add(&change, self.view.attached.len());
        match change {
            Change::Say { id, parent, frame, attach, mut message } => {
                if attach && !self.view.attached.is_empty() {
                    let attached = std::mem::take(&mut self.view.attached);
                    Arc::make_mut(&mut message).parts.splice(..0, attached.iter().cloned());
                }
                // Parsing leaves room for several parts, and most messages have one.
                Arc::get_mut(&mut message).into_iter().for_each(|message| message.parts.shrink_to_fit());
                if self.first_prompt.is_none() {
                    self.first_prompt = message.as_title();
                }
                self.tree.add(parent, frame, id, message);
            }
            Change::Link { parent, frame, of, .. } => {
                let source = self.tree.node(of);
                self.tree.add(parent, frame, source.origin, source.message.clone());
            }
            Change::Head(head) => self.view.top.head = head,
            Change::Push(id) => {
                let top = &self.view.top;
                let child =
                    Frame { id, depth: top.depth + 1, below: Some(self.parked.len()), digression: None, ..top.clone() };
                self.parked.push(std::mem::replace(&mut self.view.top, child));
                self.last_frame = id;
            }
            Change::Pop => {
                if let Some(below) = self.top().below {
                    let child = std::mem::replace(&mut self.view.top, self.parked[below].clone());
                    self.digress(child, false);
                }
            }
            Change::Aside(head) => {
                self.digress(Frame { head: Some(head), digression: None, ..self.top().clone() }, true)
            }
            Change::Model(model) => self.settings_mut().model = model,
            Change::System(system) => self.settings_mut().system = system,
            Change::Think(think) => self.settings_mut().think = think,
            Change::Tools(tools) => self.settings_mut().tools = tools,
            Change::Prompts(prompts) => self.settings_mut().prompts = prompts,
            Change::Plan(plan) => self.settings_mut().plan = plan,
            Change::Attach(parts) => Arc::make_mut(&mut self.view.attached).extend(parts),
            Change::Choices(heads) => self.view.choices = Arc::new(heads),
            Change::Labels(labels) => self.view.labels = Arc::new(labels),
            Change::Undo => {
                let step = self.undo.pop().map(|step| self.restore(step));
                self.redo.extend(step);
            }
            Change::Redo => {
                let step = self.redo.pop().map(|step| self.restore(step));
                self.undo.extend(step);
            }
            Change::Enqueue(item) => {
                self.last_queued = self.last_queued.max(item.id);
                match self.queue.iter_mut().find(|queued| queued.id == item.id) {
                    Some(queued) => *queued = item,
                    None => self.queue.push(item),
                }
            }
            Change::Dequeue(id) => self.queue.retain(|queued| queued.id != id),
            Change::Setup(setup) => self.setup = Some(setup),
            Change::Request(request) => self.requests.extend(self.setup.clone().map(|setup| (setup, request))),
            Change::Spend(spend) => self.spent.entry(spend.model.clone()).or_default().add(&spend),
            Change::Wrote(write) => {
                if let Some(step) = self.undo.last_mut() {
                    step.writes.push(write);
                }
            }
            Change::Listing(listing) => self.listed = listing,
        }
    }

    fn settings_mut(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.view.top.settings)
    }

    fn digress(&mut self, frame: Frame, is_aside: bool) {
        let previous = self.view.top.digression.replace(self.digressions.len());
        self.digressions.push(Digression { from: self.head(), frame, is_aside, previous });
    }

    /// Takes the step's view, and returns the step that leads back.
    fn restore(&mut self, mut step: Step) -> Step {
        std::mem::swap(&mut self.view, &mut step.view);
        step
    }
}
