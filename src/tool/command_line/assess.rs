//! All that can be said of a shell line before it runs.

use super::judge::judge;
use super::readers::{self, Reading};
use super::{line, needs, prefix};
use crate::tool::permission::{CommandSubject, Judgement, Rules, Subject, Verdict};

pub struct Assessment {
    pub judgement: Judgement,
    /// It is allowed because it seems only to read, which the sandbox must then enforce.
    pub only_reads: bool,
    /// If it asks, allowing the commands that start so would let it run. Empty if nothing of the kind would.
    pub prefixes: Vec<String>,
    pub needs_network: bool,
    pub writes_git: bool,
}

/// `reading` is absent where no sandbox could hold a command to reading.
pub fn assess(
    tool: &str,
    text: &str,
    rules: &Rules,
    allowed_prefixes: &[String],
    reading: Option<Reading>,
) -> Assessment {
    let commands = line::commands(text);
    let mut assessment = Assessment {
        judgement: judge(tool, text, &commands, rules),
        only_reads: false,
        prefixes: Vec::new(),
        needs_network: commands.iter().any(needs::network),
        writes_git: commands.iter().any(needs::git_folder),
    };
    if !assessment.judgement.asks_by_default() {
        return assessment;
    }
    let only_reads = reading.map_or(vec![false; commands.len()], |reading| reading.judge_each(&commands));
    assessment.only_reads = only_reads.iter().all(|reads| *reads);
    let is_allowed = |command: &&CommandSubject| {
        let by_rules = rules.judge(tool, &[Subject::Command((*command).clone())]);
        by_rules.verdict == Verdict::Allow || allowed_prefixes.iter().any(|start| prefix::covers(start, command))
    };
    let open: Vec<&CommandSubject> =
        without_trimmings(&commands, &only_reads).filter(|command| !is_allowed(command)).collect();
    if assessment.only_reads || open.is_empty() {
        assessment.judgement = Judgement::by_default(Verdict::Allow);
    } else if let Some(mut prefixes) = open.into_iter().map(prefix::of).collect::<Option<Vec<_>>>() {
        prefixes.sort();
        prefixes.dedup();
        assessment.prefixes = prefixes;
    }
    assessment
}

/// Leaves out a `cd` at the start and filters at the end, as in `cd web && npm test | tail`. These have no way to write,
/// and give the other commands no input.
fn without_trimmings<'a>(
    commands: &'a [CommandSubject],
    only_reads: &[bool],
) -> impl Iterator<Item = &'a CommandSubject> {
    let is_harmless = |index: &usize, programs: &[&str]| {
        only_reads[*index] && commands[*index].words.first().is_some_and(|program| programs.contains(&program.as_str()))
    };
    let first = (0..commands.len()).take_while(|index| is_harmless(index, &["cd"])).count();
    let at_end = (first..commands.len()).rev().take_while(|index| is_harmless(index, &readers::FILTERS)).count();
    commands[first..commands.len() - at_end].iter()
}
