//! The fenced code in a reply, as the screen shows it.

use super::blocks::{Block, BlockParser};

#[derive(Debug, PartialEq)]
pub struct CodeBlock {
    pub language: String,
    /// Each line with its line feed.
    pub text: String,
}

pub fn code_blocks(markdown: &str) -> Vec<CodeBlock> {
    let mut found: Vec<CodeBlock> = Vec::new();
    let mut put = |block: Block| match (block, found.last_mut()) {
        (Block::FenceStart { info, .. }, _) => found.push(CodeBlock { language: info.into(), text: String::new() }),
        (Block::Code(line), Some(open)) => open.text.extend([line, "\n"]),
        _ => {}
    };
    let mut blocks = BlockParser::default();
    for line in markdown.lines() {
        blocks.line(line, &mut put);
    }
    found
}

/// The first block's text, or the whole if it has none.
pub fn first_code_or_all(markdown: &str) -> String {
    code_blocks(markdown).into_iter().next().map_or_else(|| markdown.into(), |block| block.text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_loses_its_margin_and_nothing_else() {
        let reply =
            "1. Run:\r\n   ```make\r\n   all:\r\n   \tcc a.c  \r\n\r\n   ```\n> ````md\n> ```\n> ````\n~~~\nopen";
        let found: Vec<_> = code_blocks(reply).into_iter().map(|block| (block.language, block.text)).collect();
        let expected = [("make", "all:\n\tcc a.c  \n\n"), ("md", "```\n"), ("", "open\n")];
        assert_eq!(found, expected.map(|(language, text)| (language.to_owned(), text.to_owned())));
    }
}
