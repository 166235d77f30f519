//! What the model is told when the rules refuse a shell line.

use serde_json::json;

use crate::support::*;
use crate::tools::result;

#[test]
fn a_refusal_names_what_stands_in_the_way() {
    let home = Home::configured(
        "toolsets = ['shell']\n[sandbox]\nenabled = false\n[permissions]\ndeny = ['shell(git push*)']",
    );
    let shell = |allowed, command: &str| result(&home, allowed, "shell", json!({"command": command}));
    assert_eq!(shell("shell", "echo ran 2>/dev/null"), "ran\n");
    let refusal = shell("shell", "git $x");
    assert!(refusal.contains("`shell(git push*)`") && !refusal.contains("--allow"), "{refusal}");
    assert_has(&shell("shell(echo *)", r"echo a\ 2>&1x"), "--allow shell");
    assert!(!home.file("1x").exists());
}
