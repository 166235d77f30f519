//! recall: a message that has left the request.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::session::{Message, NodeId, RECALL_TOOL, Recallable, one_line};
use crate::tool::action::{Action, Effect, Running};
use crate::tool::clip::page_of;
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, integer_schema, object_schema, string_schema};
use crate::tool::host::Preview;
use crate::tool::output::ToolOutput;
use crate::tool::permission::{Judgement, Verdict};
use crate::tool::refusal::Refusal;
use crate::tool::seen;
use crate::tool::workspace::Workspace;

const LONGEST_GIST: usize = 80;
/// An error names only the latest ones.
const MOST_DIGRESSIONS_NAMED: usize = 10;

#[derive(Deserialize)]
pub struct Recall {
    id: Id,
    page: Option<i64>,
}

/// Models leave out the `m`, too.
#[derive(Deserialize)]
#[serde(untagged, expecting = "an id such as \"m7\"")]
enum Id {
    Text(String),
    Number(u64),
}

pub struct Recalling {
    first: NodeId,
    /// With it, they are listed.
    last: Option<NodeId>,
    page: usize,
}

fn parse_id(text: &str) -> Option<NodeId> {
    text.trim().trim_start_matches(['m', 'M']).parse().ok()
}

impl Tool for Recall {
    const NAME: &str = RECALL_TOOL;
    const TOOLSET: &str = RECALL_TOOL;
    const DESCRIPTION: &str = "Return a trimmed, summarised or popped message of this session.";
    const IS_READ_ONLY: bool = true;

    type Action = Recalling;

    fn parameters() -> Value {
        let id = string_schema("Such as m7. A range such as m1-m40 lists them");
        object_schema(json!({"id": id, "page": integer_schema("For a long one, from 1")}), &["id"])
    }

    async fn prepare(self, _: &CallContext<'_>) -> Result<Recalling, Refusal> {
        let typed = match self.id {
            Id::Text(text) => text,
            Id::Number(number) => number.to_string(),
        };
        let ids = match typed.split_once(['-', '–']) {
            Some((first, last)) => parse_id(first).zip(parse_id(last).map(Some)),
            None => parse_id(&typed).map(|id| (id, None)),
        };
        let no_id =
            || format!("`{}` is no id; give one such as m7, from a placeholder or a summary", one_line(&typed, 40));
        let (first, last) = ids.ok_or_else(|| Refusal::invalid_arguments(no_id()))?;
        let page = self.page.unwrap_or(1).max(1) as usize;
        Ok(Recalling { first: first.min(last.unwrap_or(first)), last: last.map(|last| last.max(first)), page })
    }
}

impl Action for Recalling {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.rules.judge_text(tool, &self.preview().text, Verdict::Allow)
    }

    fn effect(&self, _: &CallContext) -> Effect {
        Effect::Reads
    }

    fn preview(&self) -> Preview {
        Preview::plain(format!("m{}{}", self.first, self.last.map_or(String::new(), |last| format!("-m{last}"))))
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            let text = context.host.with_recallable(&|recallable| self.text(recallable, &context.workspace))?;
            // Before it is cut into pages, since half a key would escape redaction. The rest has passed the mask once.
            Ok(ToolOutput::ok(page_of(&context.mask.only_keys().apply(text), self.page)?).allowed_whole(true))
        })
    }
}

impl Recalling {
    fn text(&self, recallable: &Recallable, workspace: &Workspace) -> Result<String, Refusal> {
        let found =
            recallable.messages.range(self.first..).take_while(|(id, _)| **id <= self.last.unwrap_or(self.first));
        let texts: Vec<String> = match self.last {
            None => found.map(|(_, node)| whole_text(&node.message, workspace)).collect(),
            Some(_) => found.map(|(id, node)| list_row(*id, &node.message)).collect(),
        };
        if texts.is_empty() {
            let cause = format!("{} names no message of this session that can be recalled", self.preview().text);
            return Err(Refusal::invalid_arguments(format!("{cause}. {}", what_there_is(recallable))));
        }
        Ok(texts.join("\n"))
    }
}

fn whole_text(message: &Message, workspace: &Workspace) -> String {
    let Some(result) = message.results().next() else { return message.transcript() };
    match seen::changed_since(message, workspace).join(", ").as_str() {
        "" => result.text.get().into_owned(),
        changed => format!("[Changed since this result, so read again: {changed}]\n{}", result.text.get()),
    }
}

fn list_row(id: NodeId, message: &Message) -> String {
    format!("m{id} {}: {}", message.role.name(), one_line(&message.transcript(), LONGEST_GIST))
}

fn what_there_is(recallable: &Recallable) -> String {
    let last = recallable.messages.keys().next_back().unwrap_or(&1);
    let mut text = format!("Take an id from a placeholder or a summary, or list all with m1-m{last}");
    for (number, first, last) in recallable.digressions.iter().rev().take(MOST_DIGRESSIONS_NAMED) {
        text += &format!(". Digression {number} is within m{first}-m{last}");
    }
    text
}
