//! How many images and PDFs a request to Claude can hold. The oldest make room for the newest.

use crate::format::picture;
use crate::session::{Api, Message, Part, Quirk, Setup};

/// Images and the pages of PDFs together.
const MOST_PICTURES: u64 = 600;
const MOST_PICTURES_IN_SMALL_WINDOW: u64 = 100;
/// With more than this many, none may be over 2,000 pixels a side.
const MOST_AT_ANY_SIZE: usize = 20;
/// Of the 32 MB that a request may have. The rest is for its text.
const MOST_BYTES: usize = 24_000_000;

struct Medium {
    pictures: u64,
    bytes: usize,
    is_too_wide: bool,
}

/// Whether the part would be sent as an image or a document.
pub fn is_medium(part: &Part, setup: &Setup) -> bool {
    match part {
        Part::Image(_) => setup.abilities.vision,
        Part::Document(_) => setup.abilities.documents,
        _ => false,
    }
}

/// How many to leave out, from the oldest. Each cut costs the cache, so it frees half of the room.
pub fn excess<'a>(setup: &Setup, history: impl Iterator<Item = &'a Message>) -> usize {
    if setup.api != Api::Anthropic && setup.cache_time().is_none() {
        return 0;
    }
    let most = if setup.has(Quirk::ManyPictures) { MOST_PICTURES } else { MOST_PICTURES_IN_SMALL_WINDOW };
    let mut media = Vec::new();
    let mut first = 0;
    for message in history {
        let first_new = media.len();
        media.extend(message.parts.iter().filter(|part| is_medium(part, setup)).map(measure));
        if media.len() == first_new || fit(&media[first..], 1, most) {
            continue;
        }
        while !fit(&media[first..], if first < first_new { 2 } else { 1 }, most) {
            first += 1;
        }
    }
    first
}

fn measure(part: &Part) -> Medium {
    Medium {
        pictures: if let Part::Document(document) = part { document.pages.min(MOST_PICTURES + 1) } else { 1 },
        bytes: part.body().map_or(0, |body| body.escaped().len()),
        is_too_wide: matches!(part, Part::Image(image) if picture::is_too_wide(image)),
    }
}

/// Whether a request could hold that many copies of them.
fn fit(media: &[Medium], copies: usize, most_pictures: u64) -> bool {
    media.iter().map(|medium| medium.pictures).sum::<u64>() * copies as u64 <= most_pictures
        && media.iter().map(|medium| medium.bytes).sum::<usize>() * copies <= MOST_BYTES
        && (media.len() * copies <= MOST_AT_ANY_SIZE || !media.iter().any(|medium| medium.is_too_wide))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::{Abilities, Document, Image, Role, Text};

    fn image(bytes: usize) -> Part {
        let base64 = Text::new(&"A".repeat(bytes));
        Part::Image(Image { name: "a".into(), media_type: "image/png".into(), base64 }.into())
    }

    fn document(pages: u64) -> Part {
        Part::Document(Document { name: "a".into(), pages, text: Text::new(""), base64: Text::new("") }.into())
    }

    #[test]
    fn the_oldest_go_in_batches_and_the_newest_message_keeps_all_that_fits() {
        let one_each = |count, part: Part| vec![vec![part]; count];
        let cases = [
            (one_each(100, image(4)), 0),
            (one_each(101, image(4)), 51),
            (one_each(151, image(4)), 51),
            (one_each(152, image(4)), 102),
            (one_each(5, image(5_000_000)), 3),
            (vec![vec![image(4); 30], vec![image(4); 80]], 30),
            (vec![vec![image(4); 120]], 20),
            (vec![vec![document(60)], vec![image(4); 41]], 1),
        ];
        let abilities = Abilities { vision: true, documents: true, ..Abilities::default() };
        for (parts, expected) in cases {
            let history: Vec<_> = parts.into_iter().map(|parts| Message::new(Role::User, parts)).collect();
            let excess_for = |api| excess(&Setup { api, abilities, ..Setup::default() }, history.iter());
            assert_eq!((excess_for(Api::Anthropic), excess_for(Api::Gemini)), (expected, 0));
        }
    }
}
