//! What the command line asks for, besides a session and its model. All of it is checked before any is applied.

use std::rc::Rc;

use anyhow::Result;

use super::attach;
use super::run::Run;
use crate::attach::Wanted;
use crate::command::Start;
use crate::engine::agents;
use crate::engine::state::engine_state::State;
use crate::engine::state::writer::Update;
use crate::engine::turn::reply_schema::ReplySchema;
use crate::engine::turn::send;
use crate::engine::turn::send::Prompt;
use crate::project::add_tools;
use crate::session::{Part, Settings};

pub async fn start_as_asked(run: &Run, start: Start) -> Result<()> {
    let settings = settings_for(run, &start)?;
    let schema = start.schema.map(ReplySchema::new).transpose()?.map(Rc::new);
    let mut attachments = Vec::new();
    if !start.files.is_empty() {
        attachments = attach::gather(run, &start.files, Wanted::Named, &settings).await?;
    }
    for (name, content) in start.contents {
        attachments.push(crate::attach::given_part(&name, content, &attach::mask(run, &settings).await?)?);
    }
    attachments.extend(schema.as_ref().map(|schema| schema.as_attachment()));

    run.with(move |state, run| apply(state, run, &settings, start.text, attachments, schema)).await
}

fn apply(
    state: &mut State,
    run: &Run,
    settings: &Settings,
    text: Option<String>,
    attachments: Vec<Part>,
    schema: Option<Rc<ReplySchema>>,
) -> Result<()> {
    let session = run.session();
    let changes = run.settings().changes_to(settings);
    if !changes.is_empty() {
        // Staged, so that a session in which nothing is said leaves no file.
        state[&session].writer.stage(Update::step("the options of the command line", changes));
    }
    match text {
        Some(text) => {
            attach::warn_if_blind(run, &attachments);
            run.set_ticket(send::send(state, &run.client, &session, Prompt { text, attachments, schema })?.0);
        }
        None if attachments.is_empty() => {}
        None => attach::attach(state, run, "/attach", attachments)?,
    }
    Ok(())
}

/// The other options win over the agent.
fn settings_for(run: &Run, start: &Start) -> Result<Settings> {
    let present = run.settings();
    let mut settings = match &start.agent {
        Some(name) => agents::under_agent(&run.services, &present, name)?,
        None => (*present).clone(),
    };
    if run.client.has_named_model {
        settings.model = present.model.clone();
    }
    if let Some(text) = &start.system {
        settings.system = (!text.trim().is_empty()).then(|| text.as_str().into());
    }
    for name in &start.tools {
        add_tools(&mut settings, name, &run.services.config())?;
    }
    settings.tools.servers.extend(start.servers.iter().cloned());
    settings.prompts.servers.extend(start.servers.iter().cloned());
    Ok(settings)
}
