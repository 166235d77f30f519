//! Server-sent events into a [`Draft`], however the bytes are cut.

use std::cell::{Cell, RefCell};
use std::pin::pin;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::Value;
use sse_stream::SseByteStream;

use super::api;
use super::draft::Draft;
use super::failure::Failure;
use super::stray_lines::StrayLines;
use crate::session::{Api, one_line};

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
    let stray = RefCell::new(StrayLines::default());
    let bytes = bytes.inspect_ok(|chunk| stray.borrow_mut().push(chunk));
    let read = read_events(api, bytes, draft, on_growth).await;
    let stray = stray.into_inner();
    if let Some(failure) = stray.error() {
        return Err(failure);
    }
    let has_events = read?;
    if draft.stop.is_some() {
        return draft.conclude();
    }
    let text = stray.text();
    if has_events || text.is_empty() {
        let missing = if draft.is_closed { "no stop reason" } else { "no end marker" };
        let words = if text.is_empty() { text } else { format!(" ({})", one_line(&text, LONGEST_QUOTE)) };
        return Err(Failure::transient(format!("the reply was cut off: the stream ended with {missing}{words}")));
    }
    Err(Failure::fatal(format!(
        "the answer is not an event stream; check the provider's base_url and api. It starts: {}",
        one_line(&text, LONGEST_QUOTE)
    )))
}

/// Returns whether there were any.
async fn read_events(
    api: Api,
    bytes: impl Stream<Item = Result<Bytes, Failure>>,
    draft: &mut Draft<'_>,
    on_growth: impl Fn(),
) -> Result<bool, Failure> {
    let too_large = || Failure::fatal(format!("the reply is over the limit of {} MiB", LARGEST_REPLY >> 20));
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
    let mut decoder = (api::wire(api).decoder)();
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
        if data.trim().is_empty() {
            continue;
        }
        has_events = true;
        bytes_since_event.set(0);
        if is_at_end.get() && serde_json::from_str::<Value>(&data).is_err_and(|error| error.is_eof()) {
            break;
        }
        let size_before = draft.size;
        decoder.event(&data, draft)?;
        if draft.size > LARGEST_REPLY {
            return Err(too_large());
        }
        if draft.size > size_before {
            on_growth();
        }
    }
    Ok(has_events)
}
