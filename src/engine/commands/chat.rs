//! The model, the system prompt, attachments, the context and its cost.

use anyhow::{Context as _, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::Context;
use crate::command::Chat;
use crate::engine::compact::NOTHING_TO_COMPACT;
use crate::engine::turn::Lane;
use crate::engine::{Engine, Finished, Seat};
use crate::files::{self, MIB};
use crate::provider::Model;
use crate::session::{Change, Image, Keep, Part, Session, Text, Think, Totals, one_line};
use crate::words;

const LARGEST_ATTACHMENT: u64 = 20 * MIB;

impl Engine {
    /// Text from outside, to go with a session's next message.
    pub fn attach_text(&self, seat: &Seat, name: &str, text: String) {
        seat.stage(None, vec![Change::Attach(vec![Part::file(name, &self.client.redact(text))])]);
    }
}

fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

impl Context {
    pub(super) async fn chat(&self, command: Chat) -> Result<()> {
        let (config, settings) = (&self.engine.config, self.read(|session| session.top().settings.clone()));
        match command {
            Chat::Model(None) => self.print(settings.model.to_string()),
            Chat::Model(Some(typed)) => {
                let model = self.model_name(&typed)?;
                self.adjust("/model", |settings| settings.model = model.clone())?;
                self.print(format!("The model is now {model}."));
                self.engine.forewarn(&self.seat);
            }
            Chat::System(None) => self.print(settings.system.as_deref().unwrap_or("This frame has no system prompt.")),
            Chat::System(text) => self.set_system(text)?,
            Chat::UseSystemPrompt(name) => {
                self.set_system(name.map(|name| config.system_prompt(&name)).transpose()?)?
            }
            Chat::SystemPrompts if config.system_prompts.is_empty() => {
                self.print("config.toml has no [system_prompts].")
            }
            Chat::SystemPrompts => self.print(words::columns(
                config.system_prompts.iter().map(|(name, text)| [name.clone(), one_line(text, 60)]),
            )),
            Chat::ShowThink => {
                self.print(Model::new(&settings.model, config)?.think(settings.think).map_or("default", Think::name))
            }
            Chat::Think(think) => {
                self.adjust("/think", |settings| settings.think = think)?;
                self.print(format!("Thinking: {}.", think.map_or("default", Think::name)));
                if think.is_some() && !Model::new(&settings.model, config)?.may_think {
                    self.notice(format!(
                        "{} does not reason; the level applies once you choose a model that does.",
                        settings.model
                    ));
                }
            }
            Chat::Attach(paths) => {
                self.seat.ensure_idle()?;
                for typed in &paths {
                    self.engine.approve_attachment(&self.seat, typed).await?;
                }
                self.attach(paths.iter().map(|typed| self.attachment(typed)).collect::<Result<_>>()?)?
            }
            Chat::Retry => {
                self.change("/retry", self.read(Session::retry)?)?;
                self.start(async |job| job.converse().await)?;
            }
            Chat::Compact(focus) => {
                let has_any = self.read(|session| {
                    session.compaction(session.head(), Keep::Exchanges(1)).is_some_and(|cut| !cut.summarised.is_empty())
                });
                ensure!(has_any, NOTHING_TO_COMPACT);
                self.start(async move |job| {
                    let mut lane = Lane::new(job.own_model().await?, job.seat.read(Session::head));
                    let changes = job.compact(&mut lane, Keep::Exchanges(1), focus.as_deref()).await?;
                    job.engine.keep(&job.seat, Some("/compact"), [changes, vec![Change::Head(lane.head)]].concat())?;
                    Ok(Finished::default())
                })?;
            }
            Chat::Usage => self.print(self.read(usage) + "\n" + &self.engine.status(&self.seat).context),
            Chat::LatestUsage => {
                let latest = self.read(Session::latest_usage).map_or("no tokens reported".into(), words::tokens);
                self.print(format!("Latest reply: {latest}; {}", self.engine.status(&self.seat).context));
            }
        }
        Ok(())
    }

    fn set_system(&self, text: Option<String>) -> Result<()> {
        self.adjust("/system", |settings| settings.system = text.as_deref().map(Into::into))?;
        self.print(text.map_or("This frame now has no system prompt.".into(), |text| {
            format!("System prompt: {}", one_line(&text, 60))
        }));
        Ok(())
    }

    fn attachment(&self, typed: &str) -> Result<Part> {
        let bytes = files::read(&self.engine.paths.resolve(typed), LARGEST_ATTACHMENT)?;
        if let Some(media_type) = image_type(&bytes) {
            return Ok(Part::Image(Box::new(Image {
                name: typed.into(),
                media_type: media_type.into(),
                base64: Text::new(&BASE64_STANDARD.encode(bytes)),
            })));
        }
        let refusal = || format!("{typed} is neither text nor a PNG, JPEG, GIF or WebP image");
        let text = files::decode(&bytes).with_context(refusal)?;
        ensure!(!text.contains('\0'), refusal());
        Ok(Part::file(typed, &self.engine.client.redact(text.into())))
    }

    pub(super) fn attach(&self, parts: Vec<Part>) -> Result<()> {
        let names = parts.iter().filter_map(Part::attachment).collect::<Vec<_>>().join(", ");
        let has_image = parts.iter().any(|part| matches!(part, Part::Image(_)));
        self.change("/attach", vec![Change::Attach(parts)])?;
        self.print(format!("Attached {names} to your next message."));
        if has_image
            && self
                .read(|session| Model::new(&session.settings().model, &self.engine.config))
                .is_ok_and(|model| !model.abilities.vision)
        {
            self.notice("This model cannot see images; it will be told that one was left out.");
        }
        Ok(())
    }
}

fn usage(session: &Session) -> String {
    let row = |name: &str, totals: &Totals| {
        let Totals { usage, requests, .. } = totals;
        let saved = if totals.unpriced == *requests && *requests > 0 {
            "unknown".into()
        } else {
            words::dollars(totals.cost.saved)
        };
        [
            name.into(),
            requests.to_string(),
            usage.input.to_string(),
            usage.cached.to_string(),
            usage.output.to_string(),
            words::cost(totals),
            saved,
        ]
    };
    let total = session.total();
    let heading = ["model", "requests", "input", "cached", "output", "estimated cost", "cache saved"].map(String::from);
    let rows = session
        .spent
        .iter()
        .map(|(model, totals)| row(model, totals))
        .chain((session.spent.len() != 1).then(|| row("total", &total)));
    let unreported = if total.unreported > 0 {
        format!("\nThe server reported no tokens for {}.", words::count(total.unreported as usize, "request"))
    } else {
        String::new()
    };
    words::columns([heading].into_iter().chain(rows)) + &unreported
}
