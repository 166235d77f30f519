//! What one command's words say about what it will run.

use super::word::Word;
use crate::tool::permission::{CommandSubject, Guess};

/// Programs whose arguments are only ever text or file names.
const TAKE_ONLY_DATA: [&str; 16] = [
    "echo", "printf", "cat", "head", "tail", "wc", "ls", "grep", "egrep", "fgrep", "diff", "cd", "mkdir", "touch",
    "test", "[",
];
/// Programs that run one of their arguments as a command.
const WRAPPERS: [&str; 23] = [
    "coproc", "sudo", "doas", "env", "command", "builtin", "exec", "nohup", "nice", "ionice", "time", "timeout",
    "setsid", "stdbuf", "flock", "strace", "watch", "busybox", "chronic", "unbuffer", "xargs", "parallel", "find",
];
/// Wrappers that add arguments of their own.
const ADD_ARGUMENTS: [&str; 3] = ["xargs", "parallel", "find"];
/// Wrappers that, without options, take nothing before their command that looks like a program.
const RUN_FIRST_PROGRAM: [&str; 7] = ["sudo", "env", "command", "nohup", "nice", "time", "timeout"];
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish"];
/// Built-ins that take text and run it, now or later.
const EVALUATORS: [&str; 3] = ["eval", "trap", "alias"];
/// A wrapper puts the real command a few words in.
const LEADING_WORDS: usize = 32;
/// Longer than any rule's pattern. A command has many guesses, and each is a copy.
const LONGEST_GUESS: usize = 1000;

/// Finds the commands in a text that is handed to `eval` or a shell.
type ReadLine<'a> = &'a dyn Fn(&str) -> Vec<CommandSubject>;

/// The first `assignments` of the words set variables for the command.
pub fn subject(words: &[Word], assignments: usize, read_line: ReadLine) -> CommandSubject {
    let text = joined(words);
    let command = &words[assignments..];
    let has_plain_name = command.first().is_some_and(|name| name.unknown_from.is_none() && !name.text.contains(' '));
    CommandSubject {
        is_plain: has_plain_name && !words.iter().any(|word| word.has_expansion) && !takes_variable(command),
        may_run: may_run(command, read_line),
        aliases: vec![joined(command), without_folder(command)],
        words: words.iter().map(|word| word.text.clone()).collect(),
        patterns: words.iter().filter(|word| word.unknown_from.is_some()).map(|word| word.text.clone()).collect(),
        text,
    }
}

/// `printf -v` could set PATH, and both evaluate a subscript in the variable's name.
fn takes_variable(command: &[Word]) -> bool {
    let Some((name, arguments)) = command.split_first() else { return false };
    ["printf", "test"].contains(&name.text.as_str()) && arguments.iter().any(|word| word.text.starts_with("-v"))
}

pub fn runs_other_commands(program: &str) -> bool {
    WRAPPERS.contains(&program) || SHELLS.contains(&program) || EVALUATORS.contains(&program)
}

fn joined(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}

fn without_folder(command: &[Word]) -> String {
    let Some(name) = command.first() else { return String::new() };
    joined(command)[name.text.len() - name.program().len()..].into()
}

fn may_run(command: &[Word], read_line: ReadLine) -> Vec<Guess> {
    let Some(name) = command.first() else { return Vec::new() };
    let mut guesses = as_command(command, read_line);
    let only_looks_up =
        name.text == "command" && command.get(1).is_some_and(|option| option.text.eq_ignore_ascii_case("-v"));
    if TAKE_ONLY_DATA.contains(&name.program()) || only_looks_up {
        return guesses;
    }
    guesses.extend(commands_in_arguments(command));
    if WRAPPERS.contains(&name.program()) {
        let first_wrapped = if name.program() == "find" { find_action(command) } else { 1 };
        for start in (first_wrapped..command.len()).take(LEADING_WORDS) {
            let mut wrapped = as_command(&command[start..], read_line);
            if ADD_ARGUMENTS.contains(&name.program()) {
                wrapped.extend(with_more_arguments(&command[start..]));
            }
            guesses.extend(wrapped);
            let is_surely_program = RUN_FIRST_PROGRAM.contains(&name.program())
                && command[1..start].iter().all(|word| !word.is_option() && !WRAPPERS.contains(&word.program()));
            if is_surely_program && TAKE_ONLY_DATA.contains(&command[start].program()) {
                break;
            }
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

fn as_command(command: &[Word], read_line: ReadLine) -> Vec<Guess> {
    let mut guesses = spellings(command);
    guesses.extend(evaluated(command, read_line));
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
        let is_too_long = known.len() > LONGEST_GUESS;
        known.truncate(known.floor_char_boundary(LONGEST_GUESS));
        if word.unknown_from.is_some() || is_too_long {
            return Guess { known, is_open_ended: true };
        }
    }
    Guess { known, is_open_ended: false }
}

/// What a shell or `eval` is given to run. A script's content is out of sight, as any program's is.
fn evaluated(command: &[Word], read_line: ReadLine) -> Vec<Guess> {
    let Some((name, arguments)) = command.split_first() else { return Vec::new() };
    let operands: Vec<Word> = arguments.iter().filter(|word| !word.is_option()).cloned().collect();
    let is_shell = SHELLS.contains(&name.program());
    let has_option = |letter: char| {
        arguments.iter().any(|word| word.is_option() && !word.text.starts_with("--") && word.text.contains(letter))
    };
    if is_shell && has_option('c') {
        return operands.chunks(1).flat_map(|operand| in_text(operand, read_line)).collect();
    }
    if name.text == "eval" {
        return in_text(arguments, read_line);
    }
    if EVALUATORS.contains(&name.text.as_str()) {
        let value = |word: &Word| Word { text: word.text.replacen('=', " ; ", 1), ..word.clone() };
        return operands.iter().flat_map(|word| in_text(&[value(word)], read_line)).collect();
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

fn in_text(words: &[Word], read_line: ReadLine) -> Vec<Guess> {
    if words.iter().any(|word| word.unknown_from.is_some()) {
        return vec![Guess::ANYTHING];
    }
    read_line(&joined(words)).into_iter().flat_map(|command| command.may_run).collect()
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
