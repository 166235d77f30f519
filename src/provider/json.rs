//! JSON that borrows its long strings, so that building a request copies a history only once.

use std::borrow::Cow;
use std::cell::RefCell;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::session::Text;

pub enum Json<'a> {
    /// Leaves out the field that holds it.
    Absent,
    Str(Cow<'a, str>),
    Text(&'a Text),
    Value(Box<Value>),
    List(Vec<Json<'a>>),
    /// A list whose items are made as they are written, so it can be written once.
    Lazy(RefCell<Box<dyn Iterator<Item = Json<'a>> + 'a>>),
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
        Json::Lazy(RefCell::new(Box::new(items)))
    }

    /// A list, unless it would be empty.
    pub fn some(items: impl IntoIterator<Item = Json<'a>>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        if items.is_empty() { Json::Absent } else { Json::List(items) }
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Json::Absent => serializer.serialize_none(),
            Json::Str(text) => text.serialize(serializer),
            Json::Text(text) => text.serialize(serializer),
            Json::Value(value) => value.serialize(serializer),
            Json::List(items) => items.serialize(serializer),
            Json::Lazy(items) => serializer.collect_seq(&mut *items.borrow_mut()),
            Json::Object(fields) => serializer.collect_map(
                fields.iter().filter(|(_, value)| !matches!(value, Json::Absent)).map(|(key, value)| (key, value)),
            ),
        }
    }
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
