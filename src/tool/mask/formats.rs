//! Secrets that are known by their form: tokens, logins in addresses, and private keys.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;

/// Each starts with fixed text, by which it is found quickly. `W` stands for a letter, a digit, `_` or `-`.
const TOKENS: [&str; 18] = [
    "gh[pousr]_[A-Za-z0-9]{30,}",
    "github_pat_W{40,}",
    "glpat-W{20,}",
    "xox[abeprs]-[0-9]W{10,}",
    "sk-(?:ant|proj|svcacct|or)-W{20,}",
    "sk-[A-Za-z0-9]{32,}",
    "[sr]k_live_[A-Za-z0-9]{16,}",
    r"A[KS]IA[A-Z0-9]{16}(?-u:\b)",
    "AIzaW{35}",
    r"ya29\.W{30,}",
    "npm_[A-Za-z0-9]{36}",
    "pypi-AgEW{40,}",
    "hf_[A-Za-z0-9]{34,}",
    "gsk_[A-Za-z0-9]{40,}",
    "xai-[A-Za-z0-9]{40,}",
    r"SG\.W{22}\.W{43}",
    "AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    r"eyJW{10,}\.eyJW{10,}\.W{16,}",
];
/// What documentation puts in a password's place.
const SAMPLE_PASSWORDS: [&str; 6] = ["password", "pass", "passwd", "pwd", "pw", "token"];
/// Shorter ones are from examples, as in `http://a:b@host`.
const SHORTEST_PASSWORD: usize = 4;
/// A name this long is a token, as in `https://TOKEN@github.com`.
const SHORTEST_TOKEN_AS_NAME: usize = 20;
/// Between two lines of a key, as when each has a file's name before it.
const LONGEST_GAP_IN_KEY: usize = 300;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(&TOKENS.join("|").replace('W', "[A-Za-z0-9_-]")));
static LOGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^([^\s/:@"'`]*)(?::([^\s/?#"'`]+))?@[\w\[]"#));
/// As CI systems put a token into git's config.
static HEADER: LazyLock<Regex> = LazyLock::new(|| pattern(r"extraheader ?= ?(?i:authorization): \w+ ([\w+/=.-]+)"));
static KEY_START: LazyLock<Regex> = LazyLock::new(|| pattern("^-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"));
static LINE_OF_KEY: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Za-z0-9+/]{40,}=*"));
static LAST_LINE_OF_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([A-Za-z0-9+/]+=*)(?:\r?\n|\\n)[^\n]*?-----END "#));

pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    // `task-…` holds no key that starts with `sk-`.
    let starts_word = |token: &Range<usize>| {
        let before = &text[..token.start];
        !before.ends_with(|c: char| c.is_ascii_alphanumeric()) || before.ends_with("\\n")
    };
    let tokens = TOKEN.find_iter(text).map(|token| token.range()).filter(starts_word);
    let headers =
        places(text, "extraheader").filter_map(|start| Some(HEADER.captures_at(text, start)?.get(1)?.range()));
    tokens
        .chain(headers)
        .chain(logins(text))
        .chain(places(text, "-----BEGIN ").flat_map(|start| lines_of_key(text, start)))
}

fn places(text: &str, fixed: &'static str) -> impl Iterator<Item = usize> {
    memmem::find_iter(text.as_bytes(), fixed)
}

/// The passwords in addresses.
pub fn logins(text: &str) -> impl Iterator<Item = Range<usize>> {
    places(text, "://").map(|place| place + "://".len()).filter_map(|start| {
        // Most addresses have none, and this is quicker than the pattern.
        let mut authority = text[start..].bytes().take_while(|byte| *byte != b'/' && !byte.is_ascii_whitespace());
        authority.find(|byte| *byte == b'@')?;
        let login = LOGIN.captures(&text[start..])?;
        let name = login.get(1)?;
        let secret = match login.get(2) {
            Some(password) if name.len() < SHORTEST_TOKEN_AS_NAME => {
                Some(password).filter(|own| own.as_str() != name.as_str())
            }
            Some(_) => return Some(start..start + login.get(2)?.end()),
            None => Some(name).filter(|name| name.len() >= SHORTEST_TOKEN_AS_NAME),
        };
        secret
            .filter(|secret| !is_placeholder(secret.as_str()))
            .map(|secret| start + secret.start()..start + secret.end())
    })
}

fn is_placeholder(text: &str) -> bool {
    let is_filled_in_later = text.starts_with(['$', '{', '<', '[']) || text == "%s" || text.starts_with("%(");
    let is_blanked = text.chars().all(|c| "*xX.…".contains(c));
    let is_sample = text.len() < SHORTEST_PASSWORD;
    is_filled_in_later
        || is_blanked
        || is_sample
        || SAMPLE_PASSWORDS.iter().any(|sample| text.eq_ignore_ascii_case(sample))
}

/// Code that only names the first line of a key has none.
fn lines_of_key(text: &str, start: usize) -> Vec<Range<usize>> {
    let Some(first_line) = KEY_START.find(&text[start..]) else { return Vec::new() };
    let mut lines: Vec<Range<usize>> = Vec::new();
    let mut end = start + first_line.end();
    loop {
        let near = &text[..text.floor_char_boundary(end + LONGEST_GAP_IN_KEY)];
        let is_inside = |line: &regex::Match| !text[end..line.start()].contains("-----END ");
        let Some(next) = LINE_OF_KEY.find_at(near, end).filter(is_inside) else {
            let last = LAST_LINE_OF_KEY.captures_at(near, end).and_then(|found| found.get(1));
            lines.extend(last.filter(|_| !lines.is_empty()).map(|line| line.range()));
            return lines;
        };
        // It may go on past what is near.
        let whole = LINE_OF_KEY.find_at(text, next.start()).map_or(next.range(), |line| line.range());
        end = whole.end;
        lines.push(whole);
    }
}
