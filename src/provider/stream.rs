//! Server-sent events into a [`Draft`], however the bytes are cut.

use std::cell::{Cell, RefCell};
use std::pin::pin;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::Value;
use sse_stream::SseByteStream;

use super::api::{self, Decoder};
use super::draft::Draft;
use super::failure::{Failure, quote, readable};
use super::quirks::{OVERFLOW, TRANSIENT};
use super::stray_lines::StrayLines;
use super::surrogates::SplitPairs;
use crate::os::files::{self, BYTE_ORDER_MARK};
use crate::session::{Api, mend_surrogates};

/// For one event, and for all that a reply holds.
const LARGEST_REPLY: usize = 16 << 20;
/// Enough of what is no event to tell what sent it.
const LONGEST_QUOTE: usize = 120;

/// Reads up to the stream's end marker, and calls `on_growth` after each event that adds to the reply.
pub async fn decode(
    api: Api,
    bytes: impl Stream<Item = Result<Bytes, Failure>>,
    draft: &mut Draft<'_>,
    on_growth: impl Fn(),
) -> Result<(), Failure> {
    let mut bytes = pin!(bytes.fuse());
    let mut start = Vec::new();
    while first_sign(&start).is_none()
        && let Some(chunk) = bytes.try_next().await?
    {
        start.extend_from_slice(&chunk);
        // Some servers send blanks for as long as they work on a whole reply.
        if start.trim_ascii().is_empty() {
            start.clear();
        }
    }
    let is_json = matches!(first_sign(&start), Some(b'{' | b'['));
    let stray = RefCell::new(StrayLines::default());
    let bytes = stream::iter([Ok(start.into())]).chain(bytes).inspect_ok(|chunk| stray.borrow_mut().push(chunk));
    let mut decoder = (api::wire(api).decoder)();
    let read = if is_json {
        read_values(bytes, &mut *decoder, draft, on_growth).await
    } else {
        read_events(bytes, &mut *decoder, draft, on_growth).await
    };
    decoder.finish(draft);
    let stray = stray.into_inner();
    if let Some(failure) = stray.error() {
        return Err(failure);
    }
    let has_events = read?;
    if draft.next_page.is_some() {
        return Ok(());
    }
    if draft.stop.is_some() {
        return draft.conclude();
    }
    let text = readable(&stray.text());
    if has_events || text.is_empty() {
        let missing = if draft.is_closed { "no stop reason" } else { "no end marker" };
        let words = if text.is_empty() { text } else { format!(" ({})", quote(&text, LONGEST_QUOTE)) };
        return Err(Failure::transient(format!("the reply was cut off: the stream ended with {missing}{words}")));
    }
    Err(Failure::fatal(format!(
        "the answer is not an event stream; check the provider's base_url and api. It starts: {}",
        quote(&text, LONGEST_QUOTE)
    )))
}

/// The first byte that is neither blank nor of a byte-order mark.
fn first_sign(bytes: &[u8]) -> Option<u8> {
    bytes.iter().copied().find(|byte| !byte.is_ascii_whitespace() && !BYTE_ORDER_MARK.as_bytes().contains(byte))
}

fn too_large() -> Failure {
    Failure::fatal(format!("the reply is over the limit of {} MiB", LARGEST_REPLY >> 20))
}

/// A whole reply, a list of events or an event a line, as JSON. Returns whether it was any of those.
async fn read_values(
    bytes: impl Stream<Item = Result<Bytes, Failure>>,
    decoder: &mut dyn Decoder,
    draft: &mut Draft<'_>,
    on_growth: impl Fn(),
) -> Result<bool, Failure> {
    let mut bytes = pin!(bytes);
    let mut body = Vec::new();
    while let Some(chunk) = bytes.try_next().await? {
        body.extend_from_slice(&chunk);
        on_growth();
        if body.len() > LARGEST_REPLY {
            return Err(too_large());
        }
    }
    let text = files::decode(&body)?;
    for value in serde_json::Deserializer::from_str(&mend_surrogates(&text)).into_iter::<Value>() {
        match value {
            Ok(Value::Array(events)) => events.iter().try_for_each(|event| decoder.whole(event, draft))?,
            Ok(reply) => decoder.whole(&reply, draft)?,
            Err(error) => return Ok(error.is_eof() || draft.size > 0),
        }
    }
    Ok(draft.size > 0)
}

/// What some servers send to keep a connection open.
fn is_heartbeat(data: &str) -> bool {
    let word = data.trim_matches(['[', ']', '"', ':', ' ']).to_lowercase();
    let is_word = word.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_.".contains(&byte));
    is_word && word != "done" && !word.contains("error") && !TRANSIENT.is_in(&word) && !OVERFLOW.is_in(&word)
}

/// Without blank lines between them, several events arrive as the lines of one.
fn events_in(data: &str) -> impl Iterator<Item = &str> {
    let starts_with_whole_one =
        data.split_once('\n').is_some_and(|(first, _)| serde_json::from_str::<IgnoredAny>(first).is_ok());
    data.splitn(if starts_with_whole_one { usize::MAX } else { 1 }, '\n').filter(|event| !event.trim().is_empty())
}

/// Returns whether there were any.
async fn read_events(
    bytes: impl Stream<Item = Result<Bytes, Failure>>,
    decoder: &mut dyn Decoder,
    draft: &mut Draft<'_>,
    on_growth: impl Fn(),
) -> Result<bool, Failure> {
    let bytes_since_event = Cell::new(0);
    let counted = bytes.and_then(|chunk| {
        bytes_since_event.set(bytes_since_event.get() + chunk.len());
        std::future::ready(if bytes_since_event.get() > LARGEST_REPLY { Err(too_large()) } else { Ok(chunk) })
    });
    // Some servers leave out the blank line that ends the last event.
    let is_at_end = Cell::new(false);
    let closing = stream::once(async {
        is_at_end.set(true);
        Ok(Bytes::from_static(b"\n\n"))
    });
    let mut events = pin!(SseByteStream::new(counted.chain(closing)));
    let mut split_pairs = SplitPairs::default();
    let mut has_events = false;
    while !draft.is_closed
        && let Some(event) = events.next().await
    {
        let event = match event {
            Ok(event) => event,
            // The server has said how the reply ends; only its usage report can be missing.
            Err(_) if draft.stop.is_some() => break,
            Err(sse_stream::Error::Body(error)) => {
                return Err(error
                    .downcast()
                    .map_or_else(|error| Failure::fatal(error.to_string()), |failure| *failure));
            }
            Err(_) if is_at_end.get() => break,
            Err(error) => return Err(Failure::fatal(format!("the server's stream cannot be read: {error}"))),
        };
        let data = event.data.unwrap_or_default();
        if event.event.is_some_and(|name| name == "error" || name.ends_with(".error")) {
            return Err(Failure::reported_as_text(&data));
        }
        if !data.starts_with('{') && is_heartbeat(data.trim()) {
            continue;
        }
        has_events = true;
        bytes_since_event.set(0);
        if is_at_end.get() && serde_json::from_str::<Value>(&data).is_err_and(|error| error.is_eof()) {
            break;
        }
        let size_before = draft.size;
        for event in events_in(&data) {
            decoder.event(&split_pairs.join(event), draft)?;
        }
        if draft.size > LARGEST_REPLY {
            return Err(too_large());
        }
        if draft.size > size_before {
            on_growth();
        }
    }
    Ok(has_events)
}
