//! `/attach` of folders, globs, addresses and PDFs.

use regex::Regex;

use crate::support::*;

/// One page. An empty text makes it a scan.
pub fn pdf(text: &str) -> Vec<u8> {
    let content = format!("BT /F 12 Tf ({text}) Tj ET");
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".into(),
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>".into(),
        format!("<</Length {}>>\nstream\n{content}\nendstream", content.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>".into(),
    ];
    let (mut file, mut table) = (String::from("%PDF-1.4\n"), String::from("xref\n0 6\n0000000000 65535 f \n"));
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{table}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", file.len()).into()
}

/// The names of the files in the last request.
pub fn attached(home: &Home) -> Vec<String> {
    let said = home.server.last().said().join("\n");
    Regex::new(r#"<file name="(.*)">"#).unwrap().captures_iter(&said).map(|found| found[1].to_owned()).collect()
}

fn project() -> Home {
    let home = Home::configured("[permissions]\ndeny = ['read(src/guarded.txt)']");
    let texts =
        ["README.md", "src/a.rs", "src/deep/b.rs", "src/.hidden", "src/built.log", "target/c.rs", ".git/config"];
    texts.iter().for_each(|name| home.write(name, format!("text of {name}")));
    home.write(".gitignore", "*.log\n/target");
    ["src/.env", "src/guarded.txt", "src/.ssh/config"].iter().for_each(|name| home.write(name, "hunter2"));
    home.write("src/program", b"\x7fELF\0\0");
    home.write("src/logo.png", b"\x89PNG\r\n\x1a\n");
    std::fs::write(home.outside("user/private"), "hunter2").unwrap();
    std::os::unix::fs::symlink(home.outside("user/private"), home.file("src/link")).unwrap();
    home
}

#[test]
fn a_folder_leaves_out_what_is_ignored_secret_or_binary_and_says_which() {
    let home = project();
    let ran = home.script("/attach src/\nq");
    assert_eq!(attached(&home), ["src/.hidden", "src/a.rs", "src/deep/b.rs"]);
    assert_has(&ran.err, "3 secret or guarded files (src/.env, src/.ssh/config, src/guarded.txt)");
    assert_has(&ran.err, "(src/logo.png, src/program); 1 link or special file (src/link)");
    home.script("/attach . src/a.rs\nq").ok();
    assert_eq!(attached(&home), [".gitignore", "README.md", "src/.hidden", "src/a.rs", "src/deep/b.rs"]);
    home.script("/attach src/.ssh").fails("has only 1 secret");
    assert_lacks(&home.stored(), "hunter2");
}

#[test]
fn a_glob_names_files_as_a_shell_would_and_two_stars_obey_gitignore() {
    let home = project();
    home.write("year=[1].csv", "a");
    let cases: [(&str, &[&str]); 8] = [
        ("*", &["README.md", "year=[1].csv"]),
        ("src/.h*", &["src/.hidden"]),
        (".//src/deep", &["src/deep/b.rs"]),
        ("**/*.rs", &["src/a.rs", "src/deep/b.rs"]),
        ("src/*.{rs,log}", &["src/a.rs", "src/built.log"]),
        ("./*/?.rs", &["src/a.rs", "target/c.rs"]),
        ("year=[1].csv", &["year=[1].csv"]),
        ("src/*.png", &[]),
    ];
    for (typed, names) in cases {
        home.script(&format!("/attach {typed}\nq")).ok();
        assert_eq!(attached(&home), names, "{typed}");
    }
    assert!(home.server.last().has_image());
    home.script("/attach *.py").fails("matches no file");
    home.script("/attach src/.e*").fails("has only 1 secret");
}

#[test]
fn what_waits_is_listed_replaced_and_dropped_across_restarts() {
    let home = Home::new();
    home.write("a", "x".repeat(700));
    ["b", "c"].iter().for_each(|name| home.write(name, "old"));
    assert_has(
        &home.script("/attach a b c\n/attach a\n/attach").ok(),
        "already.\n1  ~200 tokens  a\n2  ~1 tokens    b",
    );
    home.write("b", "new");
    home.resume("/attach drop=4").fails("numbers 1 to 3");
    home.resume("/attach a drop=1").fails("cannot go with");
    home.resume("/attach b\n/attach drop=1\n/attach drop=all\n/undo").ok();
    home.resume("q").ok();
    assert_eq!(attached(&home), ["c", "b"]);
    assert_has(&home.server.last().last(), "new");
}

#[test]
fn too_much_or_a_missing_file_attaches_nothing() {
    let home = Home::configured("[models.'chat:a']\ncontext = 1000");
    ["a", "big/a", "big/b"].iter().for_each(|name| home.write(name, "x".repeat(2000)));
    home.script("/attach big").fails("big is too much").fails("holds 1000");
    home.script("/attach a\n/attach big/a").fails("big/a is too much");
    let ran = home.run(&["--keep-going"], "/attach a missing\n/attach").fails("no such file");
    assert_has(&ran.out, "Nothing is attached");
    assert!(home.server.requests().is_empty());
}

#[test]
fn a_text_is_the_same_however_it_was_saved() {
    let home = Home::new();
    for content in as_people_save("größe\n\tend\n") {
        home.write("folder/a.txt", content);
        for typed in ["folder/a.txt", "folder"] {
            assert_eq!(
                home.sent(&format!("/attach {typed}\nq")),
                ["<file name=\"folder/a.txt\">\ngröße\n\tend\n\n</file>\n\nq"]
            );
        }
    }
}

#[test]
fn a_pdf_goes_as_a_document_where_the_api_takes_one_and_else_as_its_text() {
    let home = Home::configured("[models.'chat:files']\npdf = true\n[models.'claude:plain']\npdf = false");
    home.write("a.pdf", pdf("Quarterly wombats"));
    home.script("/attach a.pdf\nq").ok();
    let cases = [
        ("claude:a", true),
        ("responses:a", true),
        ("gem:a", true),
        ("chat:files", true),
        ("chat:a", false),
        ("claude:plain", false),
    ];
    for (model, is_document) in cases {
        home.resume(&format!("/retry {model}")).ok();
        let request = home.server.last();
        assert_eq!(
            (request.has_document(), request.body.contains("Quarterly wombats")),
            (is_document, !is_document),
            "{model}"
        );
    }
    assert_has(&home.resume("/export a.md\n/save a.jsonl\n/new\n/load a.jsonl\n/retry claude:a").ok(), "re: q");
    assert!(home.server.last().has_document() && home.read("a.md").contains("Quarterly wombats"));
}

#[test]
fn a_pdf_that_cannot_be_used_is_refused_and_one_with_a_key_goes_as_text() {
    let mut home = Home::new();
    home.variables.push(("GROQ_API_KEY", "sk-very-secret".into()));
    home.write("scan.pdf", pdf(""));
    home.write("cut.pdf", &pdf("a")[..20]);
    home.write("key.pdf", pdf("Use sk-very-secret here"));
    home.script("/attach scan.pdf").fails("holds no text, and chat:a takes no documents");
    home.script("/attach cut.pdf").fails("cannot read the PDF cut.pdf");
    assert_has(&home.sent("/model gem:a\n/attach scan.pdf\nq\n/retry chat:a")[0], "This PDF is left out");
    assert_has(&home.sent("/model gem:a\n/attach key.pdf\nq")[0], "Use [key removed] here");
    assert!(!home.server.last().has_document());
}

#[test]
fn a_page_goes_as_readable_text_and_a_dead_address_is_refused() {
    const PAGE: &[u8] = b"<html><head><style>p{}</style><script>track()</script></head><body><nav>Menu</nav>\
        <h1>Caf\xe9</h1><p>One &amp; <a href='/x'>two</a>.</p><pre>a\n  b</pre><footer>Imprint</footer></body></html>";
    let site = Server::lenient(|request| {
        let of = |kind: &str, bytes: Vec<u8>| Response {
            status: 200,
            headers: vec![("content-type", kind.into())],
            steps: vec![Step::Send(bytes)],
        };
        match request.path.as_str() {
            "/old" => Response::error(301, "").header("location", "/page"),
            "/page" => of("text/html; charset=ISO-8859-1", PAGE.into()),
            "/paper" => of("application/pdf", pdf("A paper")),
            "/endless" => Response { steps: vec![Step::Forever(vec![b'a'; 1 << 20])], ..Response::stream([]) },
            _ => Response::error(404, "gone"),
        }
    });
    let home = Home::new();
    let with_login = site.url.replace("://", "://me:hunter2@");
    let sent = home.sent(&format!("/attach {with_login}/old {}/paper\nq", site.url)).concat();
    assert_has(&sent, "/old\">\n# Café\n\nOne & two.\n\n```\na\n  b\n```\n</file>");
    assert_has(&sent, "A paper");
    assert_lacks(&sent, "hunter2");
    home.script(&format!("/attach {}/dead\nq", site.url)).fails("404 Not Found");
    home.script(&format!("/attach {}/endless\nq", site.url)).fails("over the limit of 20 MiB");
    assert_eq!(home.server.requests().len(), 1);
}
