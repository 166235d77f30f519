//! A session's events and stored messages, as updates for the editor.

use std::io::{self, Write};
use std::rc::Rc;

use serde_json::{Value, json};

use super::client::Client;
use crate::protocol::{Answer, Closing, EventKind, Notice, Output, Progress, Question, ShownChange, Topic};
use crate::render::{self, Shown, digression, outline, status};
use crate::session::{Call, Message, Outcome, Part, PlanStep, Role, ToolResult};

const MESSAGE: &str = "agent_message_chunk";
const THOUGHT: &str = "agent_thought_chunk";

pub struct Updates {
    client: Rc<Client>,
    session: String,
    /// Those that have no result yet.
    pending_calls: Vec<PendingCall>,
    /// The agent's message has text, from which what digress says must be set apart.
    has_text: bool,
    needs_gap: bool,
}

struct PendingCall {
    /// A model's own ids repeat from turn to turn, and the editor needs ones that do not.
    id: String,
    call: Call,
    diffs: Vec<Value>,
}

fn new_id() -> String {
    format!("call-{:016x}", fastrand::u64(..))
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// An editor reads every text as Markdown.
fn fenced(text: &str, language: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

fn fenced_content(text: &str, language: &str) -> Value {
    json!({"type": "content", "content": text_block(&fenced(text, language))})
}

fn kind_of(tool: &str) -> &'static str {
    match tool {
        "read_file" | "recall" => "read",
        "list_files" | "grep" => "search",
        "write_file" | "edit_file" | "apply_patch" => "edit",
        "shell" | "job" => "execute",
        "fetch" => "fetch",
        "update_plan" | "delegate" => "think",
        _ => "other",
    }
}

fn tool_of(topic: &Topic) -> Option<&str> {
    match topic {
        Topic::Call { tool, .. } | Topic::Read { tool, .. } => Some(tool),
        Topic::Command { .. } => Some("shell"),
        Topic::Redirect { .. } => Some("fetch"),
        _ => None,
    }
}

/// None saves a rule: some editors show one "always" choice without its name, so a click could not mean that.
fn choices(question: &Question) -> Vec<Value> {
    let choice = |answer: Answer, kind: &str, name: String| json!({"optionId": answer, "kind": kind, "name": name});
    let Some(offers) = &question.offers else {
        return vec![
            choice(Answer::Once, "allow_once", "Yes".into()),
            choice(Answer::Deny, "reject_once", "No".into()),
        ];
    };
    let lasting = [
        (
            Answer::Session,
            format!("Allow {}, for this session", offers.grant.as_ref().map(status::grant).unwrap_or_default()),
        ),
        (Answer::Prefix, format!("Allow {}, for this session", status::prefixes(&offers.prefixes))),
    ];
    let mut choices = vec![choice(Answer::Once, "allow_once", "Allow once".into())];
    let offered = lasting.into_iter().filter(|(answer, _)| question.takes(*answer));
    choices.extend(offered.map(|(answer, name)| choice(answer, "allow_always", name)));
    choices.push(choice(Answer::Deny, "reject_once", "Deny".into()));
    choices
}

/// Editors keep an agent's standard error as its log.
pub fn log(notice: &Notice) {
    writeln!(io::stderr(), "{}", render::inert(&render::notice(notice))).ok();
}

impl Updates {
    pub fn new(client: Rc<Client>, session: String) -> Self {
        Self { client, session, pending_calls: Vec::new(), has_text: false, needs_gap: false }
    }

    pub fn send(&self, kind: &str, fields: Value) {
        self.client.update(&self.session, kind, fields);
    }

    pub fn begin_prompt(&mut self) {
        self.has_text = false;
        self.needs_gap = false;
    }

    fn chunk(&self, kind: &str, text: &str) {
        self.send(kind, json!({"content": text_block(text)}));
    }

    fn reply(&mut self, text: &str) {
        if std::mem::take(&mut self.needs_gap) && self.has_text {
            self.chunk(MESSAGE, "\n\n");
        }
        self.chunk(MESSAGE, text);
        self.has_text = true;
    }

    /// Digress's own words, as a paragraph. What they quote must not become a link, a picture or HTML.
    pub fn say(&mut self, text: &str) {
        self.needs_gap = true;
        let is_plain = !text.contains(['<', '[']);
        self.reply(&if is_plain { text.into() } else { fenced(text, "") });
        self.needs_gap = true;
    }

    pub fn say_lines(&mut self, text: &str, language: &str) {
        self.needs_gap = true;
        self.reply(&fenced(text, language));
        self.needs_gap = true;
    }

    pub fn show(&mut self, event: &EventKind) {
        match event {
            EventKind::Text(text) => self.reply(text),
            EventKind::Reasoning(text) => self.chunk(THOUGHT, text),
            EventKind::Call(call) => self.call(call),
            EventKind::Changes { call, files } => self.changes(call, files),
            EventKind::Result(result) => self.result(result),
            EventKind::Progress(Some(Progress::Output(lines))) => self.running_output(lines),
            EventKind::Heading(heading) => self.say(&format!("({})", status::heading(heading))),
            EventKind::AsideEnded(left) => self.say(&digression::aside_ended(*left).into_plain_text()),
            EventKind::Closing(closing) => self.usage(closing),
            EventKind::Output(output) => self.output(output),
            EventKind::Clipboard(text) => self.say_lines(text, ""),
            EventKind::Notice(notice) => match &**notice {
                Notice::Plan(steps) => self.plan(steps),
                Notice::Instructions(_) | Notice::Trimmed { .. } | Notice::WorkInterrupted(_) => log(notice),
                _ => self.say(&render::notice(notice)),
            },
            _ => {}
        }
    }

    fn output(&mut self, output: &Output) {
        match (output, render::output(output)) {
            (Output::Diff(diff), _) => self.say_lines(diff, "diff"),
            (_, Shown::Lines(text)) => self.say_lines(&text, ""),
            (_, shown) => self.say(&shown.into_text()),
        }
    }

    pub fn plan(&self, steps: &[PlanStep]) {
        let entry = |step: &PlanStep| json!({"content": step.step, "priority": "medium", "status": step.status});
        self.send("plan", json!({"entries": steps.iter().map(entry).collect::<Vec<_>>()}));
    }

    fn usage(&self, closing: &Closing) {
        if let Some(window) = closing.context.window {
            self.send("usage_update", json!({"used": closing.context.gauge.next, "size": window}));
        }
    }

    fn call(&mut self, call: &Call) {
        let id = new_id();
        let arguments = serde_json::from_str(&call.arguments).unwrap_or_else(|_| Value::from(&*call.arguments));
        let kind = kind_of(&call.name);
        let title = outline::call(call);
        self.send(
            "tool_call",
            json!({"toolCallId": id, "title": title, "kind": kind, "status": "pending", "rawInput": arguments}),
        );
        self.pending_calls.push(PendingCall { id, call: call.clone(), diffs: Vec::new() });
        self.needs_gap = true;
    }

    fn changes(&mut self, call: &str, files: &[ShownChange]) {
        let Some(open) = self.pending_calls.iter_mut().rfind(|open| open.call.id == call) else { return };
        let diff = |file: &ShownChange| {
            let after = file.after.as_deref().unwrap_or_default();
            json!({"type": "diff", "path": file.path, "oldText": file.before, "newText": after})
        };
        open.diffs = files.iter().map(diff).collect();
        let locations: Vec<Value> = files.iter().map(|file| json!({"path": file.path})).collect();
        let update = json!({"toolCallId": open.id, "content": open.diffs, "locations": locations});
        self.send("tool_call_update", update);
    }

    fn running_output(&self, lines: &[String]) {
        if let Some(open) = self.only_pending_call("shell") {
            let content = [fenced_content(&lines.join("\n"), "")];
            self.send("tool_call_update", json!({"toolCallId": open.id, "status": "in_progress", "content": content}));
        }
    }

    fn result(&mut self, result: &ToolResult) {
        let is_its_call = |open: &PendingCall| open.call.id == result.call && open.call.name == result.name;
        let Some(index) = self.pending_calls.iter().position(is_its_call) else { return };
        let PendingCall { id, diffs, .. } = self.pending_calls.remove(index);
        let is_ok = result.outcome == Outcome::Ok;
        let content = if is_ok && !diffs.is_empty() { diffs } else { vec![fenced_content(&result.text.get(), "")] };
        let status = if is_ok { "completed" } else { "failed" };
        self.send("tool_call_update", json!({"toolCallId": id, "status": status, "content": content}));
    }

    fn only_pending_call(&self, tool: &str) -> Option<&PendingCall> {
        let mut alike = self.pending_calls.iter().filter(|open| open.call.name == tool);
        alike.next().filter(|_| alike.next().is_none())
    }

    /// The parameters of the request, and whether it is shown as a call of its own, which then has to be ended.
    pub fn permission(&self, session_name: &str, question: &Question) -> (Value, bool) {
        let tool = tool_of(&question.topic);
        // Nobody should approve one call while looking at another.
        let open = tool.and_then(|tool| self.only_pending_call(tool));
        let (preview, language) = status::preview(&question.topic);
        let is_about_all_of_it = matches!(question.topic, Topic::Call { can_be_undone: true, .. });
        let content = match open.filter(|open| is_about_all_of_it && !open.diffs.is_empty()) {
            Some(open) => open.diffs.clone(),
            None => Vec::from_iter((!preview.is_empty()).then(|| fenced_content(preview, language))),
        };
        let title = match open.filter(|_| is_about_all_of_it) {
            Some(open) => outline::call(&open.call),
            None => status::question(session_name, question),
        };
        let id = open.map_or_else(new_id, |open| open.id.clone());
        let kind = tool.map_or("other", kind_of);
        let call = json!({"toolCallId": id, "title": title, "kind": kind, "status": "pending", "content": content});
        if open.is_none() {
            self.send("tool_call", call.clone());
        }
        (json!({"sessionId": self.session, "toolCall": call, "options": choices(question)}), open.is_none())
    }

    pub fn replay(&mut self, message: &Message) {
        if message.role == Role::User {
            self.begin_prompt();
        }
        self.needs_gap = true;
        for part in &message.parts {
            match (message.role, part) {
                (Role::User, Part::Text(text)) => self.chunk("user_message_chunk", &text.get()),
                (Role::Assistant | Role::Summary, Part::Text(text)) => self.reply(&text.get()),
                (_, Part::Reasoning(text)) => self.chunk(THOUGHT, &text.get()),
                (_, Part::Call(call)) => self.call(call),
                (_, Part::Result(result)) => self.result(result),
                _ => {}
            }
        }
    }
}
