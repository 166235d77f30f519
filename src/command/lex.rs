//! The pieces of an argument. nom finds where each ends; shlex takes off its quotes.

use nom::branch::alt;
use nom::bytes::complete::{take_till1, take_while, take_while1};
use nom::character::complete::{anychar, char};
use nom::combinator::recognize;
use nom::multi::{many0, many0_count, many1};
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

/// `name=`, giving the name.
pub fn key(input: &str) -> IResult<&str, &str> {
    terminated(take_while1(|c: char| c.is_alphanumeric() || "_-".contains(c)), char('=')).parse(input)
}

fn escape(input: &str) -> IResult<&str, &str> {
    recognize((char('\\'), anychar)).parse(input)
}

fn single_quoted(input: &str) -> IResult<&str, &str> {
    recognize((char('\''), take_while(|c| c != '\''), char('\''))).parse(input)
}

fn double_quoted(input: &str) -> IResult<&str, String> {
    let piece =
        alt((escape.map(|escape| if escape == "\\n" { "\n" } else { escape }), take_till1(|c| c == '"' || c == '\\')));
    delimited(char('"'), many0(piece), char('"')).map(|pieces| format!("\"{}\"", pieces.concat())).parse(input)
}

/// A word that runs up to a space or one of `ends`.
fn word_until<'a>(ends: &'static str) -> impl Parser<&'a str, Output = String, Error = nom::error::Error<&'a str>> {
    let bare = take_till1(move |c: char| c.is_whitespace() || "'\"\\".contains(c) || ends.contains(c));
    // The empty quotes keep shlex from taking a leading `#` as a comment.
    many1(alt((double_quoted, alt((single_quoted, escape, bare)).map(str::to_owned))))
        .map_opt(|pieces| shlex::split(&format!("\"\"{}", pieces.concat()))?.pop())
}

pub fn word(input: &str) -> IResult<&str, String> {
    word_until("").parse(input)
}

pub fn list(input: &str) -> IResult<&str, Vec<String>> {
    let gap = || many0_count(take_while1(|c: char| c.is_whitespace() || c == ','));
    delimited(char('['), many0(preceded(gap(), word_until(",]"))), (gap(), char(']'))).parse(input)
}

/// Splits off a word at the first space.
pub fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}
