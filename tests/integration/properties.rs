//! What holds for any sequence of commands, with fixed seeds.

use digress::engine::{self, Engine, Opening, Options};
use digress::internals::session::{Extent, Header, Session};
use digress::internals::store::{Journal, import, journal, restore, saved};
use digress::paths::Paths;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

const LINES: [&str; 31] = [
    "/push back=1",
    "/push back=2 keep_history=no more",
    "/push side",
    "/reopen",
    "/reopen 1",
    "/pop all",
    "/attach a.txt",
    "hello",
    "think “é” \\ \"q\"",
    "call nothing {} ;; more {}",
    "empty",
    "fail",
    "/push",
    "/push keep_history=no model=claude:b",
    "/pop",
    "/pop retain=session",
    "/pop retain=last_outline replace=yes",
    "/pop retain=summary",
    "/session pop_and_transform prefix=p response=r",
    "/undo",
    "/redo",
    "/retry",
    "/compact",
    "/edit 1 edited",
    "/delete 2",
    "/tree m2",
    "/aside why",
    "/system S",
    "/toolset load read",
    "/compare models=[chat:x gem:y] which",
    "/session reset",
];

/// Runs the lines in a live engine, and returns its session with its home.
fn live(lines: &[&str]) -> (Session, Home) {
    let home = Home::new();
    home.write("a.txt", "attached");
    let session = engine::runtime().unwrap().block_on(async {
        let options = Options { model: Some("chat:a".into()), ..Options::default() };
        let engine = Engine::start(Paths::under(&home.data(""), home.file("")), options, Opening::Fresh, drop).unwrap();
        for line in ["first"].iter().chain(lines) {
            if let Some(ticket) =
                engine.execute(&engine.current(), engine.parse(line).unwrap()).await.ok().and_then(|done| done.ticket)
            {
                ticket.finished().await.ok();
            }
        }
        engine.current().read(Session::clone)
    });
    assert!(!home.server.requests().is_empty());
    (session, home)
}

fn lines(most: usize) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(prop::sample::select(&LINES[..]), ..most)
}

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn a_replay_equals_the_live_state(lines in lines(40)) {
        let (session, home) = live(&lines);
        prop_assert_eq!(journal::read(&home.journals()[0]).unwrap(), session);
    }

    #[test]
    fn a_journal_can_be_written_again_from_memory_byte_for_byte(lines in lines(40)) {
        let (session, home) = live(&lines);
        prop_assert_eq!(String::from_utf8(restore::content(&session, &[])).unwrap(), home.journal());
    }

    #[test]
    fn save_then_load_changes_nothing(lines in lines(40), whole_stack: bool) {
        let (session, home) = live(&lines);
        let (save, path) = (saved::Save::of(&session, Extent { whole_stack, ..session.extent() }), home.file("s.jsonl"));
        save.write(&path, false, &Paths::under(&home.data(""), home.file(""))).unwrap();
        prop_assert_eq!(import::read(&path, import::Options::default()).unwrap().snapshot, save.snapshot);
    }
}

proptest! {
    #![proptest_config(config(2))]

    #[test]
    fn a_journal_cut_at_any_byte_opens_with_all_its_whole_records(lines in lines(6)) {
        let (_, home) = live(&lines);
        let (whole, path) = (home.journal(), home.file("cut.jsonl"));
        for length in 0..=whole.len() {
            std::fs::write(&path, &whole.as_bytes()[..length]).unwrap();
            let session = Journal::open(&path, Header::default()).unwrap().session;
            let kept = &whole[..whole.match_indices('\n').map(|(end, _)| end).take_while(|end| *end <= length).last().unwrap_or(0)];
            prop_assert_eq!(session.tree.nodes().len(), kept.matches(r#"{"say":"#).count() + kept.matches(r#"{"link":"#).count());
        }
    }
}
