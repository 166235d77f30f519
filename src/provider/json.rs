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

    pub fn list_or_absent(items: impl IntoIterator<Item = Json<'a>>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        if items.is_empty() { Json::Absent } else { Json::List(items) }
    }
}

impl Json<'_> {
    pub fn write(self, out: &mut Payload) {
        match self {
            Json::Absent => out.push_raw("null"),
            Json::Str(text) => out.push_value(&text),
            Json::Text(text) => out.push_text(text),
            Json::Value(value) => out.push_value(&value),
            Json::List(items) => enclose("[", items, "]", out, Json::write),
            Json::Lazy(items) => enclose("[", items, "]", out, Json::write),
            Json::Object(fields) => {
                let present = fields.into_iter().filter(|(_, value)| !matches!(value, Json::Absent));
                enclose("{", present, "}", out, |(key, value), out| {
                    out.push_value(&key);
                    out.push_raw(":");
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
    out.push_raw(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push_raw(",");
        }
        write(item, out);
    }
    out.push_raw(close);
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
