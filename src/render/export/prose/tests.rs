//! Every character of a reply is shown or is real markup, in the terminal and in a page.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use regex::Regex;

use super::prose as html;
use crate::render::{Look, Markdown};

/// Prose that looks like markup, and is none.
const PHRASES: &[&str] = &[
    "word",
    "日本語",
    "2*3*4",
    "a*b*c",
    "长*宽*高",
    "2 * 3 * 4",
    "x**2 + y**2",
    "(a+b)*(c+d)*(e+f)",
    "(*p)*(*q)",
    "f(*args, **kwargs)",
    "*.rs and *.md",
    "*.tar.*",
    "src/**/*.rs",
    "f(**kwargs) in src/**/a",
    "**/build/**",
    "a/*b*/c",
    "/* note */",
    "/**note**/",
    "__init__",
    "__init__.py",
    "self.__dict__",
    "_GNU_SOURCE_",
    "a_{i} + b_{j}",
    "snake_case_name",
    "~/a ~/b",
    "~5 to ~10",
    "~x~",
    r"$\{x\}_{i}, \{y\}_{j}$",
    r"$a *b* c$",
    "$|x|$",
    r"\(x _i_ y\)",
    r"\[ a *b* \]",
    "$$ a *b* c $$",
    "$5 and $10",
    r"C:\app\_build",
    r"C:\me\.config\*.ini",
    r"\\server\share",
    r"\d+\.\d*",
    "[a-z]*[0-9]*",
    "[0-9](.*)",
    ".*foo.*",
    "x[i](y)",
    "handlers[0](event.data)",
    "a[0][1]",
    "[1]",
    "[^note]",
    "&amp;",
    "&#27;",
    "https://example.com/_a_/?b=1&copy=1&lt;",
    "<T>",
    "Vec<String>",
    "<a@b>",
    "<std::vector>",
    "<!-- remark -->",
    "C#",
];

/// Whole lines of that kind.
const LINES: &[&str] = &[
    "void *a = (int*) b",
    "int *p = a* b;",
    "[1]: https://example.com \"A title\"",
    "[^1]: remark",
    "ends in C:\\",
    ">= 5",
    ">>> print(1)",
    "* * * * * job",
    "+ for",
    "7. seven\n7. seven\n01) one",
    "42.",
    r"^\(\d*\)\*$",
    "Title\n=====",
    "<div>\n<!-- remark -->\n</div>",
    "`this' and `that'",
    "~~~ not a fence ~~~",
    "P(A|B)",
    "    *indented* code",
    "$$\na\n- b\n+ c\n> d\n\n|e| *f*\n|-|\n# g\n$$",
    "\\[\n- b\n\\]",
    "So $$\n- b\n$$",
    "\\begin{align}\na \\\\\n- b\n\\end{align}",
];

fn terminal(text: &str, look: Look) -> String {
    let mut markdown = Markdown::default();
    let mut out = String::new();
    markdown.push(text, look, &mut out);
    markdown.finish(look, &mut out);
    out
}

fn plain(text: &str) -> String {
    terminal(text, Look { width: 1000, has_colour: false })
}

/// What a reader sees of `html`, without white space.
fn page_text(html: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new("<[^>]*>").unwrap());
    let text = TAG.replace_all(html, "");
    visible(&text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&"))
}

/// Without white space, and without what the terminal draws.
fn visible(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || "•│─┼".contains(c), "")
}

/// Markdown, and what must be seen of it.
#[derive(Clone, Debug)]
struct Sample {
    source: String,
    shown: String,
}

/// Both forms have `@` where `inside` goes.
fn within((source, shown): (&str, &str), inside: &Sample) -> Sample {
    Sample { source: source.replace('@', &inside.source), shown: shown.replace('@', &inside.shown) }
}

fn as_written(text: &str) -> Sample {
    Sample { source: text.into(), shown: text.into() }
}

fn joined(samples: Vec<Sample>, gap: &str) -> Sample {
    let sources: Vec<_> = samples.iter().map(|sample| sample.source.as_str()).collect();
    Sample { source: sources.join(gap), shown: samples.iter().map(|sample| sample.shown.as_str()).collect() }
}

fn sentence() -> impl Strategy<Value = Sample> {
    let forms: &[_] = &[("@", "@"), ("`@`", "@"), ("**b** @ *i*", "b @ i"), ("@ [l](a.md)", "@ l (a.md)")];
    let phrase = (select(forms), select(PHRASES)).prop_map(|(form, phrase)| within(form, &as_written(phrase)));
    prop::collection::vec(phrase, 1..4).prop_map(|phrases| joined(phrases, " "))
}

fn document() -> impl Strategy<Value = Sample> {
    let forms: &[_] = &[
        ("@", "@"),
        ("## @", "@"),
        ("> @", "@"),
        ("- @", "@"),
        ("3. a\n   - @", "3. a @"),
        ("|h|i|\n|-|-|\n| a | @ |", "h i a @"),
    ];
    let block = prop_oneof![
        4 => (select(forms), sentence()).prop_map(|(form, sentence)| within(form, &sentence)),
        1 => select(LINES).prop_map(as_written),
    ];
    let apart = block.prop_map(|block| within(("@\n\nand", "@ and"), &block));
    prop::collection::vec(apart, 1..4).prop_map(|blocks| joined(blocks, "\n\n"))
}

fn any_order() -> impl Strategy<Value = String> {
    let pieces: &[_] = &[
        "a",
        "b.c",
        "é",
        "日",
        "1",
        "2. ",
        " ",
        " ",
        "\t",
        "\n",
        "\n",
        "*",
        "**",
        "_",
        "__",
        "~~",
        "`",
        "```",
        "$",
        "$$",
        "\\(",
        "\\)",
        "\\[",
        "\\]",
        "\\{",
        "[",
        "]",
        "](",
        "](d.e)",
        "![",
        "(",
        ")",
        "<",
        ">",
        "> ",
        "&lt;",
        "- ",
        "+ ",
        "# ",
        "|",
        "\n|-|-|\n",
        "\"",
        "=",
        "    ",
        "<mailto:f> g",
    ];
    prop::collection::vec(select(pieces), 0..30).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn exactly_the_markup_goes(sample in document()) {
        prop_assert_eq!(visible(&plain(&sample.source)), visible(&sample.shown));
        prop_assert_eq!(page_text(&html(&sample.source)), visible(&sample.shown));
    }

    #[test]
    fn what_cannot_be_markup_is_shown_whatever_surrounds_it(text in any_order(), width in 1..40usize) {
        let kept = |text: &str| text.replace(|c: char| !c.is_alphanumeric() && !"\\$&;+={.\"".contains(c), "");
        // A narrow table folds its cells, and so changes the order.
        let sorted = |text: &str| {
            let mut characters: Vec<_> = kept(text).chars().collect();
            characters.sort();
            characters
        };
        prop_assert_eq!(kept(&plain(&text)), kept(&text));
        prop_assert_eq!(kept(&page_text(&html(&text))), kept(&text));
        prop_assert_eq!(sorted(&terminal(&text, Look { width, has_colour: false })), sorted(&text));
    }
}

#[test]
fn prose_that_looks_like_markup_is_shown_as_written() {
    for text in PHRASES.iter().chain(LINES) {
        assert_eq!(plain(text), format!("{text}\n"));
        assert_eq!(page_text(&html(text)), visible(text));
    }
}

#[test]
fn real_markup_is_rendered() {
    let cases = [
        ("*a* _b_ **c** __d e__", "a b c d e", "<em>a</em> <em>b</em> <strong>c</strong> <strong>d e</strong>"),
        ("***a*** ~~b~~", "a b", "<em><strong>a</strong></em> <del>b</del>"),
        ("**a *b*** (*c*).", "a b (c).", "<strong>a <em>b</em></strong> (<em>c</em>)."),
        ("**_a_** _**b**_", "a b", "<strong><em>a</em></strong> <em><strong>b</strong></em>"),
        ("*is 2*3 six*", "is 2*3 six", "<em>is 2*3 six</em>"),
        ("**$5** or **$10**", "$5 or $10", "<strong>$5</strong> or <strong>$10</strong>"),
        ("**$x_i$** **`a`**:", "$x_i$ a:", "<strong>$x_i$</strong> <strong><code>a</code></strong>:"),
        ("**.env**, **src/**", ".env, src/", "<strong>.env</strong>, <strong>src/</strong>"),
        ("**__init__.py**", "__init__.py", "<strong>__init__.py</strong>"),
        ("**S**ingle **a**/**b**", "Single a/b", "<strong>S</strong>ingle <strong>a</strong>/<strong>b</strong>"),
        ("这是**重点**内容", "这是重点内容", "这是<strong>重点</strong>内容"),
        (r"\*not this\* \#1", "*not this* #1", "*not this* #1"),
        (r"`` a`b `` `C:\`", r"a`b C:\", r"<code>a`b</code> <code>C:\</code>"),
        ("# C#", "C#", "<h1>C#</h1>"),
        ("## a #", "a #", "<h2>a #</h2>"),
        ("<https://a.b>", "https://a.b", "<a href=\"https://a.b\" rel=\"noreferrer\">https://a.b</a>"),
        ("[*a*](https://a.b/_c_?d&copy=1)", "a (https://a.b/_c_?d&copy=1)", "href=\"https://a.b/_c_?d&amp;copy=1\""),
        ("[a](https://a.b \"T\")", "a (https://a.b \"T\")", "a</a> (&quot;T&quot;)"),
        ("[a](javascript:b) ![c](d.png)", "a (javascript:b) c (d.png)", "a (javascript:b) c (d.png)"),
        (
            "- > 5\n  - # of b\n- c",
            "• > 5\n  • # of b\n• c",
            "<li>&gt; 5<ul>\n<li># of b</li>\n</ul>\n</li>\n<li>c</li>",
        ),
        ("> ```\n> *a*\n> ```", "│ ```\n│ *a*\n│ ```", "<blockquote>\n<pre><code>*a*\n</code></pre>\n</blockquote>"),
        ("1. ```x y\n   *a*\n   ```\n*b*", "1. ```x y\n*a*\n```\nb", "x y</div>\n<pre><code>*a*\n</code></pre>\n</li>"),
        ("1. a\n   ```\nb\n2. *c*", "1. a\n```\nb\n2. c", "<em>c</em></li>"),
        ("$$\n- a\n$$\n- b", "$$\n- a\n$$\n• b", "<pre>$$\n- a\n$$\n</pre>\n<ul>"),
        ("***", &"─".repeat(40), "<hr>"),
    ];
    for (source, in_terminal, in_page) in cases {
        assert_eq!(plain(source), format!("{in_terminal}\n"));
        assert!(html(source).contains(in_page), "{}", html(source));
    }
    assert_eq!(terminal("**a**", Look { width: 80, has_colour: true }), "\x1b[1ma\x1b[0m\n");
}

#[test]
fn a_table_has_the_same_cells_in_both() {
    let table = "|h|i|\n|-|-|\n| `a|b` | P(A|B) |";
    let cells = ["a|b", "P(A|B)"];
    assert_eq!(plain(table).lines().last().unwrap().split('│').map(str::trim).collect::<Vec<_>>(), cells);
    assert_eq!(html(table).split("<td>").skip(1).map(page_text).collect::<Vec<_>>(), cells);
}
