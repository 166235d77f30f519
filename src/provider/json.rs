//! A request as JSON that borrows its long strings.

use std::borrow::Cow;

use serde_json::Value;

use super::payload::Payload;
use crate::session::Text;

pub enum Json<'a> {
    /// Leaves out the field that holds it.
    Absent,
    Str(Cow<'a, str>),
    Text(&'a Text),
    Value(Box<Value>),
    List(Vec<Json<'a>>),
    /// A list whose items are made as they are written.
    Lazy(Box<dyn Iterator<Item = Json<'a>> + 'a>),
    Object(Vec<(&'static str, Json<'a>)>),
}

macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::provider::json::Json::Object(vec![$(($key, $value.into())),*])
    };
}
pub(crate) use object;

impl<'a> Json<'a> {
    pub fn with(mut self, key: &'static str, value: impl Into<Json<'a>>) -> Self {
        if let Json::Object(fields) = &mut self {
            fields.push((key, value.into()));
        }
        self
    }

    pub fn lazy(items: impl Iterator<Item = Json<'a>> + 'a) -> Self {
        Json::Lazy(Box::new(items))
    }

    /// A list, unless it would be empty.
    pub fn some(items: impl IntoIterator<Item = Json<'a>>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        if items.is_empty() { Json::Absent } else { Json::List(items) }
    }
}

impl Json<'_> {
    pub fn write(self, out: &mut Payload) {
        match self {
            Json::Absent => out.mark("null"),
            Json::Str(text) => out.value(&text),
            Json::Text(text) => out.text(text),
            Json::Value(value) => out.value(&value),
            Json::List(items) => enclose("[", items, "]", out, Json::write),
            Json::Lazy(items) => enclose("[", items, "]", out, Json::write),
            Json::Object(fields) => {
                let present = fields.into_iter().filter(|(_, value)| !matches!(value, Json::Absent));
                enclose("{", present, "}", out, |(key, value), out| {
                    out.value(&key);
                    out.mark(":");
                    value.write(out);
                });
            }
        }
    }
}

fn enclose<T>(
    open: &str,
    items: impl IntoIterator<Item = T>,
    close: &str,
    out: &mut Payload,
    write: fn(T, &mut Payload),
) {
    out.mark(open);
    for (index, item) in items.into_iter().enumerate() {
        out.mark(if index > 0 { "," } else { "" });
        write(item, out);
    }
    out.mark(close);
}

macro_rules! convert {
    ($($source:ty => $make:expr),* $(,)?) => {$(
        impl<'a> From<$source> for Json<'a> {
            fn from(value: $source) -> Self {
                $make(value.into())
            }
        }
    )*};
}

fn value<'a>(value: Value) -> Json<'a> {
    Json::Value(Box::new(value))
}

convert! {
    &'a str => Json::Str, &'a String => Json::Str, String => Json::Str, Cow<'a, str> => Json::Str,
    &'a Text => Json::Text, Vec<Json<'a>> => Json::List,
    Value => value, bool => value, u64 => value, f64 => value,
}

impl<'a, T: Into<Json<'a>>> From<Option<T>> for Json<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Json::Absent, Into::into)
    }
}
