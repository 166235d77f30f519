//! The listed model that an unlisted one is most like.

use super::catalogue;

/// A longer number in a name is a date.
const MOST_DIGITS_OF_VERSION: usize = 2;

/// A name taken apart: `claude-sonnet-5-6` is claude and sonnet, at 5 and 6.
struct Name<'a> {
    words: Vec<&'a str>,
    version: Vec<u32>,
}

impl<'a> Name<'a> {
    fn of(name: &'a str) -> Self {
        let is_number = |piece: &&str| piece.bytes().all(|byte| byte.is_ascii_digit());
        let pieces = name.split(['-', '.']).filter(|piece| !piece.is_empty());
        let numbers = pieces.clone().filter(is_number).take_while(|number| number.len() <= MOST_DIGITS_OF_VERSION);
        Self {
            words: pieces.filter(|piece| !is_number(piece)).collect(),
            version: numbers.flat_map(str::parse).collect(),
        }
    }
}

pub enum Relative {
    /// Its id.
    Listed(&'static str),
    /// Every listed model of its series is newer.
    OnlyNewer,
    Unknown,
}

/// The newest that is no newer: of its own family, such as Claude Sonnet, or else of its series, such as Claude.
pub fn relative(maker: &str, name: &str) -> Relative {
    let wanted = Name::of(name);
    if wanted.version.is_empty() {
        return Relative::Unknown;
    }
    let of_maker = |id: &'static str| Some((id, Name::of(id.strip_prefix(maker)?.strip_prefix(':')?)));
    let mut series: Vec<_> = catalogue::ids().filter_map(of_maker).collect();
    series.retain(|(_, listed)| listed.words.first() == wanted.words.first() && !listed.version.is_empty());
    // Of two with one version, the plainer name is the more usual model.
    series.sort_by_key(|(_, listed)| (listed.version.clone(), std::cmp::Reverse(listed.words.len())));
    let family: Vec<_> = series.iter().filter(|(_, listed)| listed.words == wanted.words).collect();
    for kin in [family, series.iter().collect()] {
        let is_newest = kin.last().is_some_and(|(_, newest)| newest.version <= wanted.version);
        // An earlier generation says little of a retired model.
        let is_like =
            |listed: &Name| listed.version <= wanted.version && (is_newest || listed.version[0] == wanted.version[0]);
        if let Some((id, _)) = kin.iter().rfind(|(_, listed)| is_like(listed)) {
            return Relative::Listed(id);
        }
    }
    if series.is_empty() { Relative::Unknown } else { Relative::OnlyNewer }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_model_is_like_the_newest_of_its_family_and_a_retired_one_only_like_its_generation() {
        let cases = [
            ("anthropic", "claude-sonnet-5-7", "anthropic:claude-sonnet-5-6"),
            ("anthropic", "claude-opus-9-20290101", "anthropic:claude-opus-5-6"),
            ("anthropic", "claude-3-5-sonnet-20241022", "older"),
            ("openai", "gpt-6.4-sol", "openai:gpt-6.2-sol"),
            ("openai", "gpt-7-nova", "openai:gpt-6.3-astra"),
            ("openai", "gpt-5-mini", "older"),
            ("openai", "gpt-oss-120b", "unknown"),
            ("openai", "llama-3.3", "unknown"),
            ("gemini", "gemini-2.5-pro", "gemini:gemini-2.5-flash-lite"),
        ];
        for (maker, name, expected) in cases {
            let found = match relative(maker, name) {
                Relative::Listed(id) => id,
                Relative::OnlyNewer => "older",
                Relative::Unknown => "unknown",
            };
            assert_eq!(found, expected, "{name}");
        }
    }
}
