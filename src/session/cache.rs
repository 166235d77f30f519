//! What a provider's prompt cache holds, as far as the journal can tell, and where a request should mark it.

use super::{CacheTime, NodeId, Pauses, Role, Session, Setup, Tree, Usage};

const FIVE_MINUTES: u64 = 5 * 60 * 1000;
const AN_HOUR: u64 = 60 * 60 * 1000;
/// Anthropic and OpenAI take four, and one goes on the end of the request.
const MOST_MARKS: usize = 3;
/// A mark finds an earlier entry only this many blocks back.
const BLOCKS_LOOKED_BACK: usize = 20;

impl Pauses {
    pub(super) fn add_usage(&mut self, usage: Usage) {
        if !std::mem::take(&mut self.awaits_usage) {
            return;
        }
        self.last_prompt = usage.input;
        if !self.is_after_pause {
            self.written = self.written.saturating_add(usage.written);
        }
    }
}

impl Setup {
    /// The caches that need no marks promise no time, and may last an hour.
    pub(super) fn is_cached_after(&self, millis: u64) -> bool {
        millis < if self.cache_time() == Some(CacheTime::FiveMinutes) { FIVE_MINUTES } else { AN_HOUR }
    }
}

impl Session {
    /// As they would be after a request at that time.
    pub fn pauses_with_request(&self, at: u64) -> Pauses {
        let mut pauses = self.pauses;
        let gap = pauses.last_request_at.replace(at).map_or(0, |last| at.saturating_sub(last));
        pauses.is_after_pause = (FIVE_MINUTES..AN_HOUR).contains(&gap);
        if pauses.is_after_pause {
            // One pause may be chance, and then a trim soon writes most of the prompt anew in any case.
            let staying = if pauses.outlasted == 0 { self.tokens_before_next_trim() } else { None };
            let worth_keeping = staying.unwrap_or(u64::MAX).min(pauses.last_prompt);
            pauses.outlasted = pauses.outlasted.saturating_add(worth_keeping.max(1));
        }
        pauses.awaits_usage = true;
        pauses
    }

    /// Of the last request, if it prepared for one.
    fn tokens_before_next_trim(&self) -> Option<u64> {
        let (setup, request) = self.requests.iter().rfind(|(_, request)| request.head.is_some())?;
        let last = self.tree.before_next_trim(request.head, request.trimmed).filter(|id| request.marks.contains(id))?;
        let history =
            self.tree.node(last).estimate.saturating_sub(self.tree.trimmed_tokens(Some(last), request.trimmed));
        Some(history + setup.overhead())
    }

    /// The last trimmed length, of at most `limit`, that a request was sent with.
    pub fn last_trim_within(&self, limit: u32) -> u32 {
        let mut lengths = self
            .requests
            .iter()
            .rev()
            .filter(|(_, request)| request.head.is_some())
            .map(|(_, request)| request.trimmed);
        lengths.find(|length| *length <= limit).unwrap_or(0)
    }

    /// Whether no provider is likely to hold this history, so trimmed and under this setup, any more. A fork's or a load's may be held.
    pub fn has_cache_expired(&self, setup: &Setup, trimmed: u32, now: u64) -> bool {
        let requests = self.requests.iter().zip(&self.request_times).rev();
        let ages = requests.map(|(request, at)| (request, now.saturating_sub(*at)));
        let is_held = ages.take_while(|(_, age)| *age < AN_HOUR).any(|((earlier, request), age)| {
            earlier.is_cached_after(age) && request.trimmed == trimmed && setup.prefix_change_since(earlier).is_none()
        });
        !is_held && !self.requests.is_empty()
    }

    /// When the requests began that have followed each other, up to `now`, with no pause that empties every cache.
    pub fn start_of_work(&self, now: u64) -> u64 {
        let mut start = now;
        for at in self.request_times.iter().rev() {
            if start.saturating_sub(*at) >= AN_HOUR {
                break;
            }
            start = *at;
        }
        start
    }
}

impl Tree {
    /// The messages before `head` at which the cache should be read or kept warm. `for_trims` come first.
    pub fn cache_marks(&self, head: Option<NodeId>, for_trims: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let wanted = for_trims.into_iter().chain(self.end_of_distant_request(head)).chain(self.push_points(head));
        let mut marks = Vec::new();
        for node in wanted {
            if marks.len() < MOST_MARKS && !marks.contains(&node) {
                marks.push(node);
            }
        }
        marks
    }

    /// The nearest, the main line's, and the next nearest.
    fn push_points(&self, head: Option<NodeId>) -> Vec<NodeId> {
        let mut points = Vec::new();
        // Frames are numbered as they are pushed, so the first one has no push point before it.
        for node in self.ancestry(head).take_while(|node| node.frame > 0) {
            points.extend(node.parent.filter(|parent| self.node(*parent).frame < node.frame));
        }
        [points.first(), points.last(), points.get(1)].into_iter().flatten().copied().collect()
    }

    /// Where the last request ended, if the mark at the end of the next would not find that, as after many calls.
    fn end_of_distant_request(&self, head: Option<NodeId>) -> Option<NodeId> {
        let last_reply = self.get(self.get(head)?.measured)?;
        let since = self.ancestry(head).take_while(|node| node.id >= last_reply.id);
        let blocks = since.map(|node| if node.message.role == Role::Tool { 1 } else { node.message.parts.len() });
        last_reply.parent.filter(|_| blocks.sum::<usize>() >= BLOCKS_LOOKED_BACK)
    }
}
