//! A message and its parts.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Text, Usage, estimate_tokens};

/// About what the large providers charge for a screenshot.
const IMAGE_TOKENS: u64 = 1200;
const TOKENS_PER_MESSAGE: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    Tool,
    /// A compaction: it stands for everything before it on its branch.
    Summary,
    /// From digress to the model, in the place of a reply that is being written in another frame.
    Note,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Role::User => "user",
            Role::Assistant => "assistant",
            Role::Tool => "tool",
            Role::Summary => "summary",
            Role::Note => "note",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Box<Reply>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(Text),
    Reasoning(Text),
    /// Signatures, item ids and encrypted reasoning, in the provider's own shape. It belongs to
    /// the part after it, and goes back only to the model that made it.
    State(Box<Value>),
    Call(Box<Call>),
    Result(Box<ToolResult>),
    File(Box<File>),
    Image(Box<Image>),
    Document(Box<Document>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be valid JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call: String,
    pub name: String,
    pub outcome: Outcome,
    pub text: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Error,
    Denied,
    InvalidArguments,
    Unavailable,
    Cancelled,
    Unknown,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Outcome::Ok => "ok",
            Outcome::Error => "error",
            Outcome::Denied => "denied",
            Outcome::InvalidArguments => "invalid_arguments",
            Outcome::Unavailable => "unavailable",
            Outcome::Cancelled => "cancelled",
            Outcome::Unknown => "outcome unknown",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub text: Text,
}

impl File {
    pub fn framed(&self) -> String {
        format!("<file name={:?}>\n{}\n</file>", self.name, self.text.get())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    pub media_type: String,
    pub base64: Text,
}

impl Image {
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64.get())
    }
}

/// A PDF. A model that takes no documents gets its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Document {
    pub name: String,
    pub pages: u64,
    /// Empty for a scan.
    pub text: Text,
    pub base64: Text,
}

impl Document {
    pub const MEDIA_TYPE: &str = "application/pdf";

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", Self::MEDIA_TYPE, self.base64.get())
    }

    pub fn as_file(&self) -> File {
        let stand_in = || Text::new("[This PDF is left out: it holds no text, and this model takes no documents.]");
        File { name: self.name.clone(), text: if self.text.is_blank() { stand_in() } else { self.text.clone() } }
    }
}

/// Where an assistant message came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub model: String,
    pub api: super::Api,
    pub stop: Stop,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// A digest of the prompt that the reply's thinking is bound to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[default]
    End,
    ToolUse,
    Length,
    Filtered,
    Interrupted,
    CutOff,
}

impl Stop {
    /// Why the reply is not whole, if it is not.
    pub fn incomplete_reason(self) -> Option<&'static str> {
        match self {
            Stop::End | Stop::ToolUse => None,
            Stop::Length => Some("stopped at the length limit"),
            Stop::Filtered => Some("stopped by the provider's filter"),
            Stop::Interrupted => Some("interrupted"),
            Stop::CutOff => Some("cut off"),
        }
    }
}

impl Part {
    pub fn text(text: &str) -> Self {
        Part::Text(Text::new(text))
    }

    pub fn call(id: &str, name: &str, arguments: String) -> Self {
        Part::Call(Box::new(Call { id: id.into(), name: name.into(), arguments }))
    }

    pub fn file(name: &str, text: &str) -> Self {
        Part::File(Box::new(File { name: name.into(), text: Text::new(text) }))
    }

    /// The name of an attachment.
    pub fn attachment(&self) -> Option<&str> {
        match self {
            Part::File(file) => Some(&file.name),
            Part::Image(image) => Some(&image.name),
            Part::Document(document) => Some(&document.name),
            _ => None,
        }
    }

    /// The content of an attachment.
    pub fn body(&self) -> Option<&Text> {
        match self {
            Part::File(file) => Some(&file.text),
            Part::Image(image) => Some(&image.base64),
            Part::Document(document) => Some(&document.base64),
            _ => None,
        }
    }

    pub fn set_body(&mut self, body: Text) {
        match self {
            Part::File(file) => file.text = body,
            Part::Image(image) => image.base64 = body,
            Part::Document(document) => document.base64 = body,
            _ => {}
        }
    }

    pub fn estimate(&self) -> u64 {
        estimate_tokens(match self {
            Part::Text(text) => text.escaped().len(),
            Part::Reasoning(_) | Part::State(_) => 0,
            Part::Call(call) => call.name.len() + call.arguments.len(),
            Part::Result(result) => result.text.escaped().len(),
            Part::File(file) => file.text.escaped().len(),
            Part::Image(_) => return IMAGE_TOKENS,
            Part::Document(scan) if scan.text.is_blank() => return IMAGE_TOKENS * scan.pages.min(u16::MAX.into()),
            Part::Document(document) => document.text.escaped().len(),
        })
    }
}

impl Call {
    pub fn answer(&self, outcome: Outcome, text: &str) -> ToolResult {
        ToolResult { call: self.id.clone(), name: self.name.clone(), outcome, text: Text::new(text) }
    }

    /// An answer that tells the model that the call had no effect.
    pub fn refuse(&self, outcome: Outcome, reason: &str) -> ToolResult {
        let full_stop = if reason.ends_with('\n') { "" } else { ". " };
        self.answer(outcome, &format!("{}: {reason}{full_stop}Nothing ran.", outcome.name()))
    }
}

impl From<ToolResult> for Message {
    fn from(result: ToolResult) -> Self {
        Message::new(Role::Tool, vec![Part::Result(Box::new(result))])
    }
}

impl Message {
    pub fn new(role: Role, parts: Vec<Part>) -> Self {
        Self { role, parts, reply: None }
    }

    pub fn user(text: &str) -> Self {
        Self::new(Role::User, vec![Part::text(text)])
    }

    pub fn prompt(text: &str, mut attachments: Vec<Part>) -> Self {
        attachments.push(Part::text(text));
        Self::new(Role::User, attachments)
    }

    pub fn assistant(text: &str) -> Self {
        Self::new(Role::Assistant, vec![Part::text(text)])
    }

    pub fn texts(&self) -> impl Iterator<Item = &Text> {
        self.parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(text) } else { None })
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.parts.iter().filter_map(|part| if let Part::Call(call) = part { Some(&**call) } else { None })
    }

    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| if let Part::Result(result) = part { Some(&**result) } else { None })
    }

    /// The prose, without reasoning, attachments or tool activity.
    pub fn text(&self) -> Cow<'_, str> {
        self.texts().map(Text::get).reduce(|all, next| all + "\n\n" + next).unwrap_or_default()
    }

    pub fn has_text(&self) -> bool {
        self.texts().any(|text| !text.is_blank())
    }

    /// It is a result of `recall`, and so repeats other messages.
    pub fn is_recalled(&self) -> bool {
        self.results().any(|result| result.name == super::RECALL_TOOL)
    }

    pub fn is_answer(&self) -> bool {
        self.role == Role::Assistant && self.has_text()
    }

    /// How it ended, if it is a model's.
    pub fn stop(&self) -> Stop {
        self.reply.as_ref().map_or(Stop::End, |reply| reply.stop)
    }

    pub fn incomplete_reason(&self) -> Option<&'static str> {
        self.reply.as_ref()?.stop.incomplete_reason()
    }

    pub fn usage(&self) -> Option<Usage> {
        self.reply.as_ref()?.usage
    }

    pub fn estimate(&self) -> u64 {
        TOKENS_PER_MESSAGE + self.parts.iter().map(Part::estimate).sum::<u64>()
    }

    /// Everything that a model would read of this message, as plain text.
    pub fn transcript(&self) -> String {
        let lines = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.get().into_owned()),
            Part::Reasoning(_) | Part::State(_) => None,
            Part::Call(call) => Some(format!("[calls {} {}]", call.name, call.arguments)),
            Part::Result(result) => Some(format!("[{}] {}", result.name, result.text.get())),
            Part::File(file) => Some(file.framed()),
            Part::Image(image) => Some(format!("[image {}]", image.name)),
            Part::Document(document) => Some(document.as_file().framed()),
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    /// The title that a session gets from this message, if it is the first prompt.
    pub fn as_title(&self) -> Option<String> {
        (self.role == Role::User && self.has_text()).then(|| one_line(&self.text(), 60))
    }
}

/// The start of `text` on one line, at most `limit` characters long.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::with_capacity(text.len().min(limit));
    let mut length = 0;
    let mut follows_space = false;
    for c in text.trim_start().chars() {
        if c.is_whitespace() {
            follows_space = true;
            continue;
        }
        if follows_space && length < limit {
            line.push(' ');
            length += 1;
        }
        if length == limit {
            line.pop();
            return line + "…";
        }
        line.push(c);
        length += 1;
        follows_space = false;
    }
    line
}
