//! An exported page renders replies, and nothing else.

use serde_json::json;

use crate::support::*;

#[test]
fn a_page_shows_a_prompt_as_it_was_typed_and_colours_the_code_in_a_reply() {
    let home = Home::new();
    let prompt = json!({"role": "user", "content": "# why\n- does *this* match `<b>`?"});
    let reply = json!({"role": "assistant", "content": "*So*\n```rust\nlet a = \"<b>\";\n```"});
    home.write("chat.jsonl", format!("{prompt}\n{reply}\n"));
    home.script("/session load chat.jsonl\n/export page.html").ok();
    let page = home.read("page.html");
    assert_has(&page, "# why\n- does *this* match `&lt;b&gt;`?");
    assert_has(&page, "<em>So</em>");
    assert_has(&page, "<span class=\"c5\">let</span>");
    assert_has(&page, "<span class=\"c2\">&quot;&lt;b&gt;&quot;</span>");
}
