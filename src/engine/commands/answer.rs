//! `/answer`: the way to the question of a frame that is not in view.

use anyhow::Result;

use super::run::CommandRun;
use crate::protocol::{Output, Problem};

impl CommandRun {
    pub(super) fn answer(&self, words: Option<String>) -> Result<()> {
        let session = self.session();
        let out_of_view = self.core.question_out_of_view(&session).map(|(_, question)| question);
        let question = out_of_view.or_else(|| Some(self.core.open_question(&session)?.0)).ok_or(Problem::NoQuestion)?;
        let Some(words) = words else {
            self.print(Output::Question { session: session.name(), question });
            return Ok(());
        };
        let (answer, reason) = question.answer_in(&words).ok_or(Problem::AnswerNotOffered(question.id))?;
        Ok(self.core.answer_for(&self.client, question.id, answer, reason)?)
    }
}
