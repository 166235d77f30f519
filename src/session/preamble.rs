//! The preamble is what a request holds before the history. A change to it voids the cache, unless it is appended.

use super::{Api, EarlierPreamble, ModelRequest, NodeId, Quirk, Role, Session, Setup, Think, ToolSpec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preamble<'a> {
    pub system: Option<&'a str>,
    pub tools: &'a [ToolSpec],
    pub think: Option<Think>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PrefixChange {
    Model,
    Tools,
    System,
    Think,
}

/// The next request cannot read what the last one left in the provider's cache.
pub struct CacheLoss {
    pub cause: PrefixChange,
    pub tokens: u64,
}

impl Setup {
    /// 0 is the one that the request opens with, and `earlier.len()` the present one.
    pub fn preamble(&self, index: usize) -> Preamble<'_> {
        match self.earlier.get(index) {
            Some(old) => Preamble { system: old.system.as_deref(), tools: &old.tools, think: old.think },
            None => Preamble { system: self.system.as_deref(), tools: &self.tools, think: self.think },
        }
    }

    /// The index of the preamble that holds at that length of the branch.
    pub fn preamble_at(&self, length: u32) -> usize {
        self.earlier.partition_point(|earlier| earlier.until <= length)
    }

    /// Those of the preambles before that index.
    pub fn tools_before(&self, index: usize) -> impl Iterator<Item = &ToolSpec> {
        (0..index).flat_map(|index| self.preamble(index).tools)
    }

    /// What keeps this request from opening as `last` did.
    pub(super) fn prefix_change_since(&self, last: &Setup) -> Option<PrefixChange> {
        let (new, old) = (self.preamble(0), last.preamble(0));
        let is_effort_in_prefix = self.cache_time().is_some() || self.api == Api::OpenaiResponses;
        let changes = [
            (PrefixChange::Model, self.model != last.model || self.api != last.api),
            (PrefixChange::Tools, new.tools != old.tools),
            (PrefixChange::Think, new.think != old.think && is_effort_in_prefix),
            (PrefixChange::System, new.system != old.system),
        ];
        changes.into_iter().find(|(_, has_changed)| *has_changed).map(|(change, _)| change)
    }

    fn can_append_changes_since(&self, last: &Setup) -> bool {
        let is_redefined =
            |tool: &ToolSpec| last.tools_before(last.earlier.len() + 1).any(|old| old.name == tool.name && old != tool);
        let has_same_settings = self.tools == last.tools && self.think == last.think;
        // No update can ask for the model's default effort.
        let can_name_effort = self.think.is_some() || last.think.is_none();
        let takes_settings = self.has(Quirk::LaterSettings) && can_name_effort && !self.tools.iter().any(is_redefined);
        self.has(Quirk::LaterSystem) && (has_same_settings || takes_settings)
    }
}

impl Session {
    /// The answered requests that a request for `head` goes on from, newest first, each with its time.
    fn requests_before(&self, head: Option<NodeId>) -> impl Iterator<Item = (&Setup, &ModelRequest, u64)> {
        let context = self.tree.context(head);
        let is_answered = move |id: NodeId| {
            let next = context.binary_search_by_key(&id, |node| node.id).ok().and_then(|place| context.get(place + 1));
            next.is_some_and(|node| node.message.role == Role::Assistant)
        };
        let requests = self.requests.iter().zip(&self.request_times).rev();
        let requests = requests.map(|((setup, request), at)| (&**setup, request, *at));
        requests.filter(move |(_, request, _)| request.prompt.is_none() && request.head.is_some_and(&is_answered))
    }

    /// The setup of the last request that `model` answered for an earlier part of this branch, and its time.
    pub fn setup_before(&self, head: Option<NodeId>, model: &str) -> Option<(&Setup, u64)> {
        let own = self.requests_before(head).find(|(setup, ..)| setup.model == model);
        // A fork starts with its original's.
        let inherited = self.setup.as_deref().filter(|setup| self.requests.is_empty() && setup.model == model);
        own.map(|(setup, _, at)| (setup, at)).or(inherited.map(|setup| (setup, self.header.created)))
    }

    /// What `setup` needs in [`Setup::earlier`], so that its request for `head` extends the one before.
    pub fn earlier_preambles(&self, head: Option<NodeId>, setup: &Setup, now: u64) -> Vec<EarlierPreamble> {
        let last = setup.has(Quirk::LaterSystem).then(|| self.setup_before(head, &setup.model)).flatten();
        let Some((last, at)) = last.filter(|(last, _)| last.api == setup.api && setup.can_append_changes_since(last))
        else {
            return Vec::new();
        };
        let mut earlier = last.earlier.clone();
        if last.preamble(earlier.len()) != setup.preamble(setup.earlier.len()) {
            // Otherwise each new day would add a whole system prompt.
            if !last.is_cached_after(now.saturating_sub(at)) {
                return Vec::new();
            }
            let Setup { system, tools, think, .. } = last.clone();
            earlier.push(EarlierPreamble { until: self.tree.length(head) as u32, system, tools, think });
        }
        earlier
    }

    /// `None` if a request for `head` under `setup` would be served by the cache, or nothing is cached any more.
    pub fn cache_loss(&self, head: Option<NodeId>, setup: &Setup, now: u64) -> Option<CacheLoss> {
        let mut cached =
            self.requests_before(head).filter(|(last, _, at)| last.is_cached_after(now.saturating_sub(*at)));
        let (last, request, _) = cached.next()?;
        let cause = setup.prefix_change_since(last)?;
        let size = |setup: &Setup, request: &ModelRequest| {
            let history = self.tree.get(request.head).map_or(0, |node| node.estimate);
            history.saturating_sub(self.tree.trimmed_tokens(request.head, request.trimmed)) + setup.overhead()
        };
        let older = cached.find(|(older, ..)| setup.prefix_change_since(older).is_none());
        let still_cached = older.map_or(0, |(older, request, _)| size(older, request));
        Some(CacheLoss { cause, tokens: size(last, request).saturating_sub(still_cached) })
    }
}
