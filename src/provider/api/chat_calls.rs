//! The calls of a Chat Completions reply, from their fragments. Servers get ids, indices and names wrong in every way.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::values::text;
use crate::provider::draft::{Block, Draft};

struct OpenCall {
    /// In the draft. Its state is just before it.
    place: usize,
    index: Option<u64>,
    /// The arguments, if each fragment that starts as the text so far repeats it.
    without_repeats: String,
}

struct SettledCall {
    place: usize,
    index: Option<u64>,
    name: String,
    is_bare: bool,
}

#[derive(Default)]
pub struct Calls {
    open: Vec<OpenCall>,
    /// These three point into `open`.
    by_index: HashMap<u64, usize>,
    by_id: HashMap<String, usize>,
    last: Option<usize>,
}

struct Fragment<'a> {
    id: &'a str,
    index: Option<u64>,
    name: &'a str,
    arguments: String,
}

fn is_object(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<Map<String, Value>>(arguments).is_ok()
}

impl Calls {
    pub fn add(&mut self, call: &Value, draft: &mut Draft) {
        let function = call.get("function").unwrap_or(call);
        let arguments = match &function["arguments"] {
            whole @ Value::Object(_) => whole.to_string(),
            fragment => text(fragment).into(),
        };
        let fragment =
            Fragment { id: text(&call["id"]), index: call["index"].as_u64(), name: text(&function["name"]), arguments };
        let number = match self.continued_by(&fragment, draft) {
            Some(number) => number,
            None if fragment.id.is_empty() && fragment.name.is_empty() && fragment.arguments.is_empty() => return,
            None => self.begin(&fragment, draft),
        };
        self.by_id.insert(fragment.id.into(), number);
        self.by_index.extend(fragment.index.map(|index| (index, number)));
        self.last = Some(number);
        self.open[number].extend(&fragment, draft);
        // Gemini's signature.
        if let Some(extra) = call.get("extra_content").filter(|extra| extra.is_object()) {
            draft.size += extra.to_string().len();
            draft.blocks[self.open[number].place - 1] = Block::State(json!({"extra_content": extra}));
        }
    }

    fn begin(&mut self, fragment: &Fragment, draft: &mut Draft) -> usize {
        draft.open(Block::State(Value::Null));
        let place = draft.call(fragment.id, "");
        self.open.push(OpenCall { place, index: fragment.index, without_repeats: String::new() });
        self.open.len() - 1
    }

    /// `None` if it starts another call.
    fn continued_by(&self, fragment: &Fragment, draft: &mut Draft) -> Option<usize> {
        let with_index = fragment.index.and_then(|index| self.by_index.get(&index).copied());
        let with_id = self.by_id.get(fragment.id).copied().filter(|_| !fragment.id.is_empty());
        let has_new_index = fragment.index.is_some() && with_index.is_none();
        // Some servers give every call one id, and tell them apart by index.
        let is_id_shared = with_index
            .is_some_and(|number| draft.call_at(self.open[number].place).is_some_and(|call| call.id == fragment.id));
        let number = if is_id_shared { with_index } else { with_id.or(with_index).or(self.last) }?;
        let call = draft.call_at(self.open[number].place)?;
        let starts_arguments = fragment.arguments.trim_start().starts_with('{');
        let has_new_id = !fragment.id.is_empty() && with_id.is_none() && !call.id.is_empty();
        let is_whole = || is_object(&self.open[number].without_repeats);
        let is_another = if fragment.name.is_empty() {
            let has_own_mark = has_new_id || has_new_index && with_id.is_none();
            has_own_mark && (starts_arguments && is_whole() || has_new_id && has_new_index)
        } else if call.name.is_empty() {
            false
        } else if has_new_index {
            let goes_on = with_id.is_some() && !starts_arguments && !fragment.arguments.is_empty() && !is_whole();
            !goes_on
        } else if has_new_id {
            let are_both_bare = call.arguments.is_empty() && fragment.arguments.is_empty();
            call.name != fragment.name || are_both_bare || is_whole()
        } else {
            // Without a new id, a name after whole arguments is all that marks another call.
            (call.name != fragment.name || fragment.id.is_empty() && starts_arguments) && is_whole()
        };
        (!is_another).then_some(number)
    }

    /// Once the reply has ended.
    pub fn settle(&mut self, draft: &mut Draft) {
        let Self { open, by_id, .. } = std::mem::take(self);
        let has_spare_ids = by_id.keys().filter(|id| !id.is_empty()).count() > open.len();
        let mut calls = Vec::new();
        for open in open {
            let Some(call) = draft.call_at(open.place) else { continue };
            if !is_object(&call.arguments) && is_object(&open.without_repeats) {
                call.arguments = open.without_repeats;
            }
            calls.push(SettledCall {
                place: open.place,
                index: open.index,
                name: call.name.clone(),
                is_bare: call.arguments.is_empty(),
            });
        }
        // Where each chunk gets a new id, one without arguments looks like a call of its own.
        for twins in calls.chunk_by(|one, next| one.index == next.index && one.name == next.name) {
            let may_be_one_call = twins[0].index.is_some() || has_spare_ids;
            if may_be_one_call && twins.iter().any(|call| !call.is_bare) {
                for bare in twins.iter().filter(|call| call.is_bare) {
                    draft.blocks[bare.place] = Block::State(Value::Null);
                }
            }
        }
    }
}

impl OpenCall {
    fn extend(&mut self, fragment: &Fragment, draft: &mut Draft) {
        draft.size += fragment.name.len();
        if let Some(call) = draft.call_at(self.place) {
            if call.id.is_empty() {
                call.id = fragment.id.into();
            }
            if fragment.name.starts_with(&call.name) {
                call.name = fragment.name.into();
            } else if call.arguments.is_empty() {
                call.name += fragment.name;
            }
        }
        if fragment.arguments.is_empty() {
            return;
        }
        if fragment.arguments.starts_with(&self.without_repeats) || self.without_repeats == "{}" {
            self.without_repeats.clear();
        }
        self.without_repeats += &fragment.arguments;
        draft.arguments(self.place, &fragment.arguments);
    }
}
