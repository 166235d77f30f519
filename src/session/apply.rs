//! Folds records into a session. A live session and a replay take this same path.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::frame::Joined;
use super::{
    Change, DigressionKind, Frame, FrameId, Message, ModelRequest, NodeId, Record, Role, Session, Settings, Trim,
    UndoStep,
};

impl Session {
    /// Applies a record that this session decided on.
    pub fn apply(&mut self, record: Record) {
        self.fold_in(record, |_, _| Ok(true)).expect("nothing is checked");
    }

    /// Applies a record from a file, checking each change first.
    pub fn replay(&mut self, record: Record) -> Result<()> {
        self.check_frame(&record)?;
        self.fold_in(record, |session, change| session.check(change).map(|()| true))
    }

    /// Applies what still makes sense of a record that follows lost lines. Empty messages stand in
    /// for the lost ones, up to `most_lost` of them, so that later parents resolve.
    pub fn salvage(&mut self, mut record: Record, most_lost: usize) {
        if self.check_frame(&record).is_err() {
            record.frame = None;
        }
        let is_sound = |session: &mut Self, change: &Change| {
            if let Change::Say { id, .. } | Change::Link { id, .. } = *change
                && id as usize <= most_lost
            {
                session.fill_gap_before(id);
            }
            Ok(session.check(change).is_ok())
        };
        self.fold_in(record, is_sound).expect("a change that fails its check is passed over");
    }

    pub fn record_count(&self) -> usize {
        self.log.record_count
    }

    /// The session as it was after its first `count` records.
    pub fn as_of(&self, count: usize) -> Self {
        let mut earlier = Self::new(self.header.clone());
        for record in self.records().into_iter().take(count) {
            earlier.apply(record);
        }
        earlier
    }

    /// The records that a replay needs to arrive at this very session.
    pub fn records(&self) -> Vec<Record> {
        self.log.records(self.tree.nodes(), &self.requests)
    }

    fn fold_in(&mut self, record: Record, admits: impl Fn(&mut Self, &Change) -> Result<bool>) -> Result<()> {
        self.begin(&record);
        let starts_step = record.label.is_some();
        self.in_frame(record.frame, |session| {
            let mut follows_pop = false;
            for change in record.changes {
                if !admits(session, &change)? {
                    continue;
                }
                match (&change, &record.label) {
                    (Change::Pop, _) => follows_pop = true,
                    (Change::Head(head), _) if follows_pop => session.retain_as_format_1(*head),
                    (Change::Head(head), Some(label)) => session.note_removal(label, *head),
                    _ => {}
                }
                if starts_step && matches!(change, Change::Head(_) | Change::Wrote(_) | Change::Edited(_)) {
                    session.undoable.top.step = session.undo.len();
                } else if !starts_step {
                    session.carry_into_later_steps(&change);
                }
                session.change(change);
            }
            Ok(())
        })
    }

    /// A turn goes on while later steps are taken. Undoing or redoing one of those must not take the turn back with it.
    fn carry_into_later_steps(&mut self, change: &Change) {
        let Frame { id, step, head, .. } = *self.top();
        let has_later_steps = step > 0 && (step < self.undo.len() || !self.redo.is_empty());
        let is_of_turn = {
            use Change::*;
            matches!(change, Head(_) | Plan(_) | Choices(_) | Trim(_) | Digression(_))
        };
        if !has_later_steps || !is_of_turn {
            return;
        }
        let mut undo = std::mem::take(&mut self.undo);
        let mut redo = std::mem::take(&mut self.redo);
        for later in undo.iter_mut().skip(step).chain(&mut redo) {
            if self.frame_of(&later.undoable, id).is_some_and(|frame| frame.step == step && frame.head == head) {
                std::mem::swap(&mut self.undoable, &mut later.undoable);
                self.in_frame(Some(id), |session| session.alter(change.clone()));
                std::mem::swap(&mut self.undoable, &mut later.undoable);
            }
        }
        self.undo = undo;
        self.redo = redo;
    }

    fn fill_gap_before(&mut self, id: NodeId) {
        let mut parent = self.head();
        for lost in self.tree.next_id()..id {
            let gap = Arc::new(Message::new(Role::Assistant, Vec::new()));
            self.tree.add(parent, self.top().id, lost, gap);
            parent = Some(lost);
        }
    }

    fn begin(&mut self, record: &Record) {
        self.log.begin_record(record);
        self.updated = record.at;
        if let Some(label) = &record.label {
            self.undo.push(UndoStep { label: label.clone(), undoable: self.undoable.clone(), files: Vec::new() });
            self.redo.clear();
        }
    }

    /// Runs `change` with `frame` on top. Undo steps share the parked frames, so those above it are parked anew.
    fn in_frame<T>(&mut self, frame: Option<FrameId>, change: impl FnOnce(&mut Self) -> T) -> T {
        if let Some(entries) = frame.and_then(|id| self.asides.get(&id).cloned()) {
            let top = std::mem::replace(&mut self.undoable.top, self.digressions[entries[0]].frame.clone());
            let result = change(self);
            let aside = std::mem::replace(&mut self.undoable.top, top);
            for index in entries {
                self.digressions[index].frame = aside.clone();
            }
            return result;
        }
        let mut above = Vec::new();
        while let Some(below) = self.top().below.filter(|_| frame.is_some_and(|id| id < self.top().id)) {
            above.push(std::mem::replace(&mut self.undoable.top, self.parked[below].clone()));
        }
        let result = change(self);
        while let Some(child) = above.pop() {
            self.put_on_top(child);
        }
        result
    }

    pub(super) fn put_on_top(&mut self, child: Frame) {
        let child = Frame { below: Some(self.parked.len()), ..child };
        self.parked.push(std::mem::replace(&mut self.undoable.top, child));
    }

    fn check_frame(&self, record: &Record) -> Result<()> {
        let Some(id) = record.frame else { return Ok(()) };
        ensure!(self.frame(id).id == id, "it is for frame {id}, which is not on the stack");
        let moves = |change: &Change| {
            use Change::*;
            matches!(change, Push(_) | Pop | SetAside | Reopen { .. } | ForgetDigressions | Undo | Redo)
        };
        ensure!(!record.changes.iter().any(moves), "it names a frame, and also changes the stack");
        Ok(())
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
        let new_frame = |id: FrameId| {
            ensure!(id > self.last_frame && id < u32::MAX, "frame {id} is out of order");
            Ok(())
        };
        match change {
            Change::Say { id, parent, .. } => next(id).and_then(|()| parent.iter().try_for_each(known))?,
            Change::Link { id, parent, of, .. } => {
                next(id).and_then(|()| parent.iter().chain([of]).try_for_each(known))?
            }
            Change::Head(head) | Change::Join(head) => head.iter().try_for_each(known)?,
            Change::Wait(waiting) => waiting.messages.iter().try_for_each(known)?,
            Change::Aside(head) => known(head)?,
            Change::Choices(heads) => heads.iter().flatten().try_for_each(known)?,
            Change::Request(request) => {
                ensure!(self.setup.is_some(), "a request comes before any setup");
                request.head.iter().try_for_each(known)?;
            }
            Change::Push(id) => new_frame(*id)?,
            Change::Reopen { number, id } => {
                new_frame(*id)?;
                ensure!(self.digression(*number).is_some(), "it reopens digression {number}, which there is not");
            }
            Change::Digression(loaded) => {
                ensure!(
                    loaded.parent < loaded.frame && loaded.frame < u32::MAX,
                    "frame {} is out of order",
                    loaded.frame
                );
                loaded.from.iter().chain([&loaded.head]).try_for_each(known)?;
            }
            Change::Pop | Change::SetAside => ensure!(self.top().below.is_some(), "it pops with nothing pushed"),
            Change::Undo => ensure!(!self.undo.is_empty(), "it undoes with nothing done"),
            Change::Redo => ensure!(!self.redo.is_empty(), "it redoes with nothing undone"),
            _ => {}
        }
        Ok(())
    }

    fn change(&mut self, change: Change) {
        self.log.add(&change, self.undoable.attached.count());
        self.alter(change);
    }

    fn alter(&mut self, change: Change) {
        match change {
            Change::Say { id, parent, frame, attach, mut message } => {
                if attach && self.undoable.attached.count() > 0 {
                    Arc::make_mut(&mut message).parts.splice(..0, self.take_attached());
                }
                // Parsing leaves room for several parts, and most messages have one.
                if let Some(message) = Arc::get_mut(&mut message) {
                    message.parts.shrink_to_fit();
                }
                if self.first_prompt.is_none() {
                    self.first_prompt = message.as_title();
                }
                // Had they been kept, this would have summed them up.
                if message.role == Role::Summary {
                    self.undoable.top.left_out = 0;
                }
                self.tree.add(parent, frame, id, message);
            }
            Change::Link { parent, frame, of, .. } => {
                let source = self.tree.node(of);
                self.tree.add(parent, frame, source.origin, source.message.clone());
            }
            Change::Head(head) => self.move_head(head),
            Change::Trim(length) => self.undoable.top.trim = Trim { length, since: self.tree.next_id() },
            Change::LeftOut(tokens) => self.undoable.top.left_out = self.top().left_out.saturating_add(tokens),
            Change::Push(id) => {
                let Frame { depth, head, trim, left_out, .. } = *self.top();
                let settings = self.top().settings.clone();
                let depth = depth + 1;
                self.put_on_top(Frame { id, first_id: id, depth, head, settings, trim, left_out, ..Frame::default() });
                self.last_frame = id;
            }
            Change::Pop => self.leave_top_frame(DigressionKind::Pushed),
            Change::SetAside => self.leave_top_frame(DigressionKind::Aside),
            Change::Aside(head) => self.list_aside_of_format_1(head),
            Change::Reopen { number, id } => self.push_digression(number, id),
            Change::Retained(retained) => self.note_retained(retained),
            Change::RetainedBefore(retained) => self.undoable.top.retained.push(retained),
            Change::Wait(waiting) => self.undoable.top.waiting.push(waiting),
            Change::Join(head) => self.join(head),
            Change::Digression(loaded) => self.list_loaded(*loaded),
            Change::ForgetDigressions => self.forget_digressions(),
            Change::Model(model) => self.settings_mut().model = model,
            Change::System(system) => self.settings_mut().system = system,
            Change::Think(think) => self.settings_mut().think = think,
            Change::Tools(tools) => self.settings_mut().tools = tools,
            Change::Prompts(prompts) => self.settings_mut().prompts = prompts,
            Change::Plan(plan) => self.settings_mut().plan = plan,
            Change::Agent(agent) => self.settings_mut().agent = agent,
            Change::Attach(parts) => self.attach(parts),
            Change::Detach(places) => self.detach(&places),
            Change::Choices(heads) => self.undoable.choices = Arc::new(heads),
            Change::Labels(labels) => self.undoable.labels = Arc::new(labels),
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
            Change::Request(request) => self.add_request(request),
            Change::Spend(spend) => {
                self.pauses.add_usage(spend.usage.unwrap_or_default());
                self.spent.entry(spend.model.clone()).or_default().add(&spend);
            }
            Change::Wrote(write) => self.add_edit_of_format_1(&write),
            Change::Edited(edit) => self.add_edit_of_format_2(edit),
            Change::Files(record) => self.add_files(record),
            Change::Private(is_private) => self.undoable.top.is_private = is_private,
            Change::Listing(listing) => self.listed = listing,
        }
    }

    fn move_head(&mut self, head: Option<NodeId>) {
        self.undoable.top.head = head;
        if head.is_none() {
            self.undoable.top.left_out = 0;
        }
    }

    fn add_request(&mut self, request: ModelRequest) {
        let Some(setup) = self.setup.clone() else { return };
        if request.head.is_some() {
            self.pauses = self.pauses_with_request(self.updated);
        }
        self.requests.push((setup, request));
        self.request_times.push(self.updated);
    }

    fn join(&mut self, head: Option<NodeId>) {
        let top = &mut self.undoable.top;
        top.joined = Some(Joined { head_before: top.head_before_joins(), head_after: head });
        top.head = head;
        top.waiting.clear();
    }

    fn settings_mut(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.undoable.top.settings)
    }

    /// Takes on the step's state, and returns the step that leads back.
    fn restore(&mut self, mut step: UndoStep) -> UndoStep {
        std::mem::swap(&mut self.undoable, &mut step.undoable);
        step
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::Header;

    fn three_frames() -> Session {
        let mut session = Session::new(Header::default());
        for id in [1, 2] {
            session.apply(Record { label: Some("/push".into()), ..Record::new(0, vec![Change::Push(id)]) });
        }
        session
    }

    #[test]
    fn a_record_changes_the_frame_that_it_names_and_no_other() {
        for (frame, heads) in [(0, [None, None, Some(1)]), (1, [None, Some(1), None]), (2, [Some(1), None, None])] {
            let mut session = three_frames();
            session.replay(Record { frame: Some(frame), ..Record::new(0, session.prompt(frame, "a")) }).unwrap();
            assert_eq!(session.frames().map(|frame| frame.head).collect::<Vec<_>>(), heads);
            assert_eq!(session.records().last().unwrap().frame, Some(frame));
        }
    }

    #[test]
    fn a_record_for_a_frame_that_is_gone_or_that_moves_the_stack_is_refused() {
        for (frame, change) in [(3, Change::Head(None)), (0, Change::Pop), (1, Change::Undo)] {
            assert!(three_frames().replay(Record { frame: Some(frame), ..Record::new(0, vec![change]) }).is_err());
        }
    }
}
