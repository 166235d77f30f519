//! Small inputs that expand without measure. Each works or is refused, within 1 GiB.

use lopdf::{Document, Object, Stream, dictionary};
use serde_json::json;

use crate::support::*;
use crate::switching::zipped;

/// A script, run with that much memory.
fn confined(home: &Home, lines: &str) -> Ran {
    finish(&mut home.shell("ulimit -d 1048576; digress"), lines)
}

fn attaching(fixture: &str) -> String {
    format!("/attach {}\nq", source("tests/fixtures/oversized").join(fixture).display())
}

/// Its pages share one compressed stream.
fn pdf(pages: usize, drawing: &str) -> Vec<u8> {
    let mut file = Document::new();
    let mut content = Stream::new(dictionary! {}, format!("BT /F 12 Tf (Plan) Tj ET\n{drawing}").into());
    content.compress().unwrap();
    let content = file.add_object(content);
    let tree = file.new_object_id();
    let font = dictionary! {"Type" => "Font", "Subtype" => "Type1", "Encoding" => "WinAnsiEncoding"};
    let resources = dictionary! {"Font" => dictionary! {"F" => font}};
    let page = dictionary! {"Type" => "Page", "Parent" => tree, "Contents" => content, "Resources" => resources};
    let kids: Vec<Object> = (0..pages).map(|_| file.add_object(page.clone()).into()).collect();
    file.set_object(tree, dictionary! {"Type" => "Pages", "Count" => pages as i64, "Kids" => kids});
    let catalog = file.add_object(dictionary! {"Type" => "Catalog", "Pages" => tree});
    file.trailer.set("Root", catalog);
    let mut bytes = Vec::new();
    file.save_to(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_pdf_that_unpacks_to_much_drawing_gives_its_text() {
    let home = Home::new();
    let lines = "0 0 m 9 9 l S\n".repeat(1_400_000);
    for (pages, drawing) in [(1, &lines), (5000, &lines), (1, &"0 ".repeat(10_000_000))] {
        home.write("a.pdf", pdf(pages, drawing));
        confined(&home, "/attach a.pdf\nq").ok();
        assert_has(&home.server.last().last(), "Plan\n");
        assert_has(&home.server.last().last(), "could not be read");
    }
}

#[test]
fn a_pdf_that_unpacks_to_too_many_objects_is_refused() {
    confined(&Home::new(), &attaching("object-streams.pdf")).fails("more than 3000000 objects");
}

#[test]
fn an_image_of_too_many_pixels_is_refused() {
    let home = Home::new();
    // One pixel on a screen of 22,000 × 22,000.
    home.write("a.gif", b"GIF89a\xf0\x55\xf0\x55\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;");
    confined(&home, "/attach a.gif").fails("22000 × 22000 pixels");
    confined(&home, &attaching("blank-22000.png")).fails("22000 × 22000 pixels");
    confined(&home, &attaching("blank-16000.png")).ok();
    assert!(home.server.last().has_image());
}

#[test]
fn macros_that_multiply_their_lines_or_arguments_are_refused_before_any_runs() {
    let of_lines = |next| json!(vec![format!("/m{next} {{{{rest}}}}"); 10]);
    let of_text = |next| json!([format!("/m{next} {}", "{{rest}} ".repeat(100))]);
    let cases: [(&dyn Fn(usize) -> serde_json::Value, &str); 2] = [(&of_lines, "10000 lines"), (&of_text, "8 MiB")];
    for (lines, limit) in cases {
        let macros: String = (0..7).map(|number| format!("m{number} = {}\n", lines(number + 1))).collect();
        let home = Home::configured(&format!("[macros]\n{macros}m7 = ['say {{{{rest}}}}']"));
        confined(&home, "/m0 a").fails(&format!("/m0 expands to more than {limit}"));
        assert!(home.server.requests().is_empty());
    }
}

#[test]
fn an_archive_that_unpacks_out_of_all_proportion_is_refused() {
    let home = Home::new();
    home.write("a.zip", zipped(&[("conversations.json", &format!("[[{}0]]", "0,".repeat(20_000_000)))]));
    confined(&home, "/load a.zip").fails("unpack it and load the folder");
}
