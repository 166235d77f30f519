//! What one command's words say about what it will run.

use super::line;
use crate::tool::subject::{CommandSubject, Guess};

/// Programs whose arguments are only ever text or file names.
const TAKE_ONLY_DATA: [&str; 16] = [
    "echo", "printf", "cat", "head", "tail", "wc", "ls", "grep", "egrep", "fgrep", "diff", "cd", "mkdir", "touch",
    "test", "[",
];
/// Programs that run one of their arguments as a command.
const WRAPPERS: [&str; 22] = [
    "sudo", "doas", "env", "command", "builtin", "exec", "nohup", "nice", "ionice", "time", "timeout", "setsid",
    "stdbuf", "flock", "strace", "watch", "busybox", "chronic", "unbuffer", "xargs", "parallel", "find",
];
/// Wrappers that add arguments of their own.
const ADD_ARGUMENTS: [&str; 3] = ["xargs", "parallel", "find"];
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish"];
/// Built-ins that take text and run it, now or later.
const EVALUATORS: [&str; 3] = ["eval", "trap", "alias"];
/// A wrapper puts the real command a few words in.
const LEADING_WORDS: usize = 32;

/// A word without its quotes. An expansion stands in it as it was written.
#[derive(Clone, Debug, Default)]
pub struct Word {
    text: String,
    /// Where the part begins that only the running shell knows.
    unknown_from: Option<usize>,
    /// That part is more than a pattern for file names.
    has_expansion: bool,
}

impl Word {
    pub fn expanded(source: &str) -> Self {
        let mut word = Self::default();
        word.add_expansion(source);
        word
    }

    pub fn add_literal(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub fn add_expansion(&mut self, source: &str) {
        self.unknown_from.get_or_insert(self.text.len());
        self.has_expansion = true;
        self.text.push_str(source);
    }

    /// `whole` is the word that `text` is part of, as it was written.
    pub fn add_unquoted(&mut self, text: &str, whole: &str) {
        let has_braces = whole.contains('}') && (whole.contains(',') || whole.contains(".."));
        let is_special = |c: char| "*?$`".contains(c) || c == '[' && whole.contains(']') || c == '{' && has_braces;
        if let Some(start) = text.find(is_special) {
            self.unknown_from.get_or_insert(self.text.len() + start);
            self.has_expansion |= text.contains(['$', '`']) || has_braces;
        }
        self.text.push_str(text);
    }

    fn program(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    fn is_option(&self) -> bool {
        self.text.starts_with('-')
    }
}

/// The first `assignments` of the words set variables for the command.
pub fn subject(words: &[Word], assignments: usize, file_redirects: &[String]) -> CommandSubject {
    let text = joined(words);
    let command = &words[assignments..];
    let has_plain_name = command.first().is_some_and(|name| name.unknown_from.is_none() && !name.text.contains(' '));
    let mut aliases = vec![joined(command), without_folder(command)];
    if !file_redirects.is_empty() {
        aliases.push(format!("{text} {}", file_redirects.join(" ")));
    }
    CommandSubject {
        is_plain: has_plain_name && file_redirects.is_empty() && !words.iter().any(|word| word.has_expansion),
        may_run: may_run(command),
        aliases,
        text,
    }
}

fn joined(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}

fn without_folder(command: &[Word]) -> String {
    let Some(name) = command.first() else { return String::new() };
    joined(command)[name.text.len() - name.program().len()..].into()
}

fn may_run(command: &[Word]) -> Vec<Guess> {
    let Some(name) = command.first() else { return Vec::new() };
    let mut guesses = as_command(command);
    if TAKE_ONLY_DATA.contains(&name.program()) {
        return guesses;
    }
    guesses.extend(commands_in_arguments(command));
    if WRAPPERS.contains(&name.program()) {
        let first_wrapped = if name.program() == "find" { find_action(command) } else { 1 };
        for start in (first_wrapped..command.len()).take(LEADING_WORDS) {
            let mut wrapped = as_command(&command[start..]);
            if ADD_ARGUMENTS.contains(&name.program()) {
                wrapped.extend(with_more_arguments(&command[start..]));
            }
            guesses.extend(wrapped);
        }
    }
    guesses
}

/// Where the command of `find … -exec` starts.
fn find_action(command: &[Word]) -> usize {
    let is_action = |word: &Word| ["-exec", "-execdir", "-ok", "-okdir"].contains(&word.text.as_str());
    command.iter().position(is_action).map_or(command.len(), |action| action + 1)
}

fn with_more_arguments(command: &[Word]) -> Vec<Guess> {
    let given = command.iter().position(|word| word.text == "{}").unwrap_or(command.len());
    let mut words = command[..given].to_vec();
    words.push(Word::expanded("$@"));
    if given == 0 { Vec::new() } else { spellings(&words) }
}

fn as_command(command: &[Word]) -> Vec<Guess> {
    let mut guesses = spellings(command);
    guesses.extend(evaluated(command));
    guesses
}

/// The command itself, and without the options that stand between a program and its subcommand, as in `git -C x push`.
fn spellings(command: &[Word]) -> Vec<Guess> {
    let Some((name, arguments)) = command.split_first() else { return Vec::new() };
    if name.unknown_from.is_some() {
        return vec![Guess::ANYTHING];
    }
    let mut guesses = vec![guess(&name.text, arguments)];
    for skipped in 0..arguments.len().min(LEADING_WORDS) {
        guesses.push(guess(name.program(), &arguments[skipped..]));
        let is_value = skipped > 0 && arguments[skipped - 1].is_option();
        if !arguments[skipped].is_option() && !is_value {
            break;
        }
    }
    guesses.push(guess(name.program(), arguments));
    guesses
}

fn guess(program: &str, arguments: &[Word]) -> Guess {
    let mut known = program.to_owned();
    for word in arguments {
        known.push(' ');
        known.push_str(&word.text[..word.unknown_from.unwrap_or(word.text.len())]);
        if word.unknown_from.is_some() {
            return Guess { known, is_open_ended: true };
        }
    }
    Guess { known, is_open_ended: false }
}

/// What a shell or `eval` is given to run. A script's content is out of sight, as any program's is.
fn evaluated(command: &[Word]) -> Vec<Guess> {
    let Some((name, arguments)) = command.split_first() else { return Vec::new() };
    let operands: Vec<Word> = arguments.iter().filter(|word| !word.is_option()).cloned().collect();
    let is_shell = SHELLS.contains(&name.program());
    let has_option = |letter: char| {
        arguments.iter().any(|word| word.is_option() && !word.text.starts_with("--") && word.text.contains(letter))
    };
    if is_shell && has_option('c') {
        return operands.chunks(1).flat_map(in_text).collect();
    }
    if name.text == "eval" {
        return in_text(arguments);
    }
    if EVALUATORS.contains(&name.text.as_str()) {
        let value = |word: &Word| Word { text: word.text.replacen('=', " ; ", 1), ..word.clone() };
        return operands.iter().flat_map(|word| in_text(&[value(word)])).collect();
    }
    let reads_script = is_shell || ["source", "."].contains(&name.text.as_str());
    let script = operands.first().filter(|script| !script.has_expansion && !script.text.starts_with("/dev/"));
    let only_informs = arguments.iter().any(|word| ["--version", "--help"].contains(&word.text.as_str()));
    if reads_script && !only_informs && (script.is_none() || has_option('s')) {
        vec![Guess::ANYTHING]
    } else {
        Vec::new()
    }
}

fn in_text(words: &[Word]) -> Vec<Guess> {
    if words.iter().any(|word| word.unknown_from.is_some()) {
        return vec![Guess::ANYTHING];
    }
    line::parse(&joined(words)).into_iter().flat_map(|command| command.may_run).collect()
}

/// Any program may run what its arguments spell, as `ssh host git push` does. A message is not that.
fn commands_in_arguments(command: &[Word]) -> Vec<Guess> {
    let is_message_option = |word: &Word| ["-m", "-am", "--message"].contains(&word.text.as_str());
    let arguments = command.windows(2).filter(|pair| !is_message_option(&pair[0])).map(|pair| pair[1].text.as_str());
    let text = arguments.collect::<Vec<_>>().join(" ");
    let starts = text.match_indices([' ', '/']).map(|(index, _)| index + 1);
    let tail = |start: usize| Guess { known: text[start..].into(), is_open_ended: false };
    [0].into_iter().chain(starts).take(LEADING_WORDS).map(tail).collect()
}
