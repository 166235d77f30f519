//! fetch: a web page as text. Each host needs permission, also one that a redirect leads to.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Response, Url, redirect};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::format::html;
use crate::format::words;
use crate::os::files::MIB;
use crate::os::time_limit::{Expired, TimeLimit};
use crate::provider::{NetworkError, http_client, whole_body};
use crate::session::Outcome;
use crate::tool::action::{Action, Effect, Running};
use crate::tool::clip::page_of;
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, integer_schema, object_schema, string_schema};
use crate::tool::host::{Approval, ApprovalTopic, Offers, Preview};
use crate::tool::output::ToolOutput;
use crate::tool::permission::{Judgement, Subject, host_and_port};
use crate::tool::refusal::Refusal;

const LARGEST_PAGE: u64 = 5 * MIB;
/// For all of its requests. The time that the user takes over a question does not count.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 10;

#[derive(Deserialize)]
pub struct Fetch {
    url: String,
    page: Option<usize>,
}

pub struct Fetching {
    url: Url,
    page: usize,
}

enum Fetched {
    Redirect(Url),
    Page(Outcome, String),
}

impl Tool for Fetch {
    const NAME: &str = "fetch";
    const TOOLSET: &str = "web";
    const DESCRIPTION: &str = "Return a web page of up to 5 MiB as readable text, within 30 seconds.";
    const IS_READ_ONLY: bool = true;

    type Action = Fetching;

    fn parameters() -> Value {
        let url = string_schema("An http or https address");
        object_schema(json!({"url": url, "page": integer_schema("For a long one, from 1")}), &["url"])
    }

    async fn prepare(self, _: &CallContext<'_>) -> Result<Fetching, Refusal> {
        let url = Url::parse(self.url.trim()).ok().filter(is_of_web);
        let url = url.ok_or_else(|| Refusal::invalid_arguments("the url must start with http:// or https://"))?;
        Ok(Fetching { url, page: self.page.unwrap_or(1).max(1) })
    }
}

fn is_of_web(url: &Url) -> bool {
    ["http", "https"].contains(&url.scheme())
}

fn judge_address(url: &Url, context: &CallContext) -> Judgement {
    context.rules.judge(Fetch::NAME, &[Subject::Address(url.clone())])
}

fn offers_for(url: &Url, judgement: &Judgement) -> Offers {
    if !judgement.asks_by_default() {
        return Offers::only(Fetch::NAME, url.as_str().into());
    }
    let host = host_and_port(url);
    Offers { rules: vec![format!("{}({host})", Fetch::NAME)], ..Offers::only(Fetch::NAME, host) }
}

impl Action for Fetching {
    fn judge(&self, _: &str, context: &CallContext) -> Judgement {
        judge_address(&self.url, context)
    }

    fn effect(&self, _: &CallContext) -> Effect {
        Effect::Reads
    }

    fn preview(&self) -> Preview {
        Preview::plain(self.url.as_str())
    }

    fn offers(&self, _: &str, judgement: &Judgement, _: &CallContext) -> Offers {
        offers_for(&self.url, judgement)
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(context.unless_cancelled(self.follow(context)))
    }
}

impl Fetching {
    async fn follow(self, context: &CallContext<'_>) -> Result<ToolOutput> {
        let mut url = self.url;
        let mut time_left = TIME_LIMIT;
        for _ in 0..=MOST_REDIRECTS {
            let mut limit = TimeLimit::new(time_left);
            let too_slow = |Expired| Err(anyhow!("it took over {} s", TIME_LIMIT.as_secs()));
            let fetched = limit.run(request(&url, context)).await.unwrap_or_else(too_slow);
            time_left = limit.left();
            match fetched.with_context(|| format!("cannot fetch {url}"))? {
                Fetched::Page(outcome, text) => {
                    // Before it is cut into pages, since half a key would escape redaction.
                    return Ok(ToolOutput::new(outcome, page_of(&context.mask.apply(text), self.page)?));
                }
                Fetched::Redirect(next) => {
                    approve_redirect(&url, &next, context).await?;
                    url = next;
                }
            }
        }
        bail!("it redirects more than {}", words::count(MOST_REDIRECTS, "time"))
    }
}

async fn approve_redirect(from: &Url, to: &Url, context: &CallContext<'_>) -> Result<()> {
    ensure!(is_of_web(to), "it redirects to {to}, which is no web address");
    let judgement = judge_address(to, context);
    if host_and_port(from) == host_and_port(to) && judgement.has_same_reason_as(&judge_address(from, context)) {
        return Ok(());
    }
    let approval = Approval {
        tool: Fetch::NAME.into(),
        topic: ApprovalTopic::Redirect { from: host_and_port(from) },
        preview: Preview::plain(to.as_str()),
        offers: Some(offers_for(to, &judgement)),
        judgement,
    };
    context.host.approve(approval).await.with_context(|| format!("it redirects to {to}"))
}

async fn request(url: &Url, context: &CallContext<'_>) -> Result<Fetched> {
    let client = http_client(url, false, context.config).redirect(redirect::Policy::none()).build()?;
    let response = client.get(url.clone()).send().await.map_err(NetworkError::from)?;
    let header = |response: &Response, name| {
        response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    let status = response.status();
    if let Some(location) = header(&response, LOCATION).filter(|_| status.is_redirection()) {
        return Ok(Fetched::Redirect(url.join(&location).context("it redirects to no address")?));
    }
    let media_type = header(&response, CONTENT_TYPE).unwrap_or_default();
    let bytes = whole_body(response, LARGEST_PAGE).await?;
    let read =
        move || html::text_of_response(&bytes, &media_type, true).with_context(|| format!("{media_type} is no text"));
    let text = tokio::task::spawn_blocking(read).await?;
    if !status.is_success() {
        return Ok(Fetched::Page(
            Outcome::Error,
            format!("error: the server answered {status}\n{}", text.unwrap_or_default()),
        ));
    }
    let text = text?;
    ensure!(!text.trim().is_empty(), "it holds no text; it may need a browser to show any");
    Ok(Fetched::Page(Outcome::Ok, text))
}
