//! The languages that the lexer knows, and rough rules for all others.

use super::rules::{ADDED, Anchor, Extent, Language, REMOVED, SPECIAL, Span};

const SLASH_COMMENT: Span = Span::line_comment("//");
const DASH_COMMENT: Span = Span::line_comment("--");
/// Not the `#` of `$#` or of an address.
const HASH_COMMENT: Span = Span::line_comment("#").only(Anchor::AfterSpace);
const STAR_COMMENT: Span = Span::block_comment("/*", "*/");
const NESTED_COMMENT: Span = Span { reach: Extent::Nested, ..STAR_COMMENT };
const DOUBLE_QUOTES: Span = Span::string("\"", Extent::WithinLine);
const SINGLE_QUOTES: Span = Span::string("'", Extent::WithinLine);
const TRIPLE_QUOTES: Span = Span::string("\"\"\"", Extent::ManyLines);
const CHARACTER: Span = Span::string("'", Extent::OneCharacter);
const HEADER_NAME: Span =
    Span { closing: ">", ..Span::string("<", Extent::WithinLine).only(Anchor::AfterWord("#include")) };
const REGEX: Span = Span { colour: Some(SPECIAL), ..Span::string("/", Extent::WithinLine).only(Anchor::BeforeValue) };

/// What the entries below start from.
const DATA: Language = Language {
    names: "",
    replaces_grammar: false,
    spans: &[DOUBLE_QUOTES],
    keywords: "",
    constants: "true false null",
    ignores_case: false,
    directive_marks: "",
    colours_names: false,
    key_mark: None,
    has_tags: false,
};
const PROGRAM: Language = Language { replaces_grammar: true, colours_names: true, ..DATA };
/// With the keywords that many languages share.
const ANY_PROGRAM: Language = Language {
    keywords: "and begin break case catch class const continue data def defmodule defn defp defun do elif else \
        elseif elsif end enum except extends finally fn for foreach fun func function if import in include \
        interface let local loop match module my new not object of open or package private proc pub public raise \
        require rescue return static struct sub switch then throw trait try type unless until use using val var \
        void when where while with yield",
    constants: "true false null nil True False TRUE FALSE NULL",
    replaces_grammar: false,
    ..PROGRAM
};

const JAVASCRIPT: Language = Language {
    names: "javascript js jsx mjs cjs",
    spans: &[SLASH_COMMENT, STAR_COMMENT, DOUBLE_QUOTES, SINGLE_QUOTES, Span::string("`", Extent::ManyLines), REGEX],
    keywords: "as async await break case catch class const continue debugger default delete do else export extends \
        finally for from function if import in instanceof let new of return static super switch this throw try \
        typeof var void while with yield",
    constants: "true false null undefined NaN Infinity",
    directive_marks: "@",
    has_tags: true,
    ..PROGRAM
};

static NAMED: [Language; 22] = [
    Language {
        names: "rust rs",
        spans: &[
            SLASH_COMMENT,
            NESTED_COMMENT,
            Span::string("\"", Extent::ManyLines),
            CHARACTER,
            Span::raw_string("r\"", "\""),
            Span::raw_string("r#\"", "\"#"),
            Span::raw_string("r##\"", "\"##"),
            Span::raw_string("r###\"", "\"###"),
            Span::raw_string("br\"", "\""),
            Span::raw_string("br#\"", "\"#"),
        ],
        keywords: "as async await break const continue crate dyn else enum extern fn for if impl in let loop match \
            mod move mut pub ref return self Self static struct super trait type unsafe use where while \
            bool char str f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize",
        constants: "true false",
        directive_marks: "'",
        ..PROGRAM
    },
    Language {
        names: "c",
        spans: &[SLASH_COMMENT, STAR_COMMENT, DOUBLE_QUOTES, CHARACTER, HEADER_NAME],
        keywords: "auto bool break case char const continue default do double else enum extern float for goto if \
            inline int long register restrict return short signed sizeof static struct switch typedef union \
            unsigned void volatile while size_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t",
        constants: "true false NULL",
        directive_marks: "#",
        ..PROGRAM
    },
    Language {
        names: "c++ cpp cc cxx h hpp",
        spans: &[SLASH_COMMENT, STAR_COMMENT, DOUBLE_QUOTES, CHARACTER, HEADER_NAME, Span::raw_string("R\"(", ")\"")],
        keywords: "auto bool break case catch char class co_await co_return co_yield concept const const_cast \
            consteval constexpr continue decltype default delete do double dynamic_cast else enum explicit extern \
            final float for friend goto if inline int long mutable namespace new noexcept operator override private \
            protected public reinterpret_cast requires return short signed sizeof static static_assert static_cast \
            struct switch template this throw try typedef typename union unsigned using virtual void volatile while \
            size_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t",
        constants: "true false nullptr NULL",
        directive_marks: "#",
        ..PROGRAM
    },
    Language {
        names: "c# cs csharp",
        spans: &[
            SLASH_COMMENT,
            STAR_COMMENT,
            Span::raw_string("\"\"\"", "\"\"\""),
            Span::raw_string("@\"", "\""),
            DOUBLE_QUOTES,
            CHARACTER,
        ],
        keywords: "abstract as async await base bool break byte case catch char class const continue decimal default \
            delegate do double else enum event explicit extern finally float for foreach get goto if implicit in \
            init int interface internal is lock long nameof namespace new object operator out override params \
            partial private protected public readonly record ref return sbyte sealed set short sizeof static string \
            struct switch this throw try typeof uint ulong unsafe ushort using var virtual void volatile when where \
            while yield",
        directive_marks: "#",
        ..PROGRAM
    },
    Language {
        names: "java",
        spans: &[SLASH_COMMENT, STAR_COMMENT, TRIPLE_QUOTES, DOUBLE_QUOTES, CHARACTER],
        keywords: "abstract assert boolean break byte case catch char class continue default do double else enum \
            extends final finally float for if implements import instanceof int interface long native new package \
            permits private protected public record return sealed short static super switch synchronized this \
            throw throws transient try var void volatile while yield",
        directive_marks: "@",
        ..PROGRAM
    },
    Language {
        names: "kotlin kt kts",
        spans: &[SLASH_COMMENT, NESTED_COMMENT, Span::raw_string("\"\"\"", "\"\"\""), DOUBLE_QUOTES, CHARACTER],
        keywords: "abstract as break by catch class companion const constructor continue data do else enum finally \
            for fun if import in infix init inline inner interface internal is lateinit object open operator out \
            override package private protected public reified return sealed super suspend this throw try typealias \
            val var vararg when while",
        directive_marks: "@",
        ..PROGRAM
    },
    Language {
        names: "swift",
        spans: &[SLASH_COMMENT, NESTED_COMMENT, TRIPLE_QUOTES, DOUBLE_QUOTES, Span::raw_string("#\"", "\"#")],
        keywords: "actor any as associatedtype async await break case catch class continue default defer deinit do \
            else enum extension fallthrough fileprivate final for func guard if import in init inout internal is \
            lazy let mutating open override private protocol public repeat return self Self some static struct \
            subscript super switch throw throws try typealias var weak where while",
        constants: "true false nil",
        directive_marks: "@#",
        ..PROGRAM
    },
    Language {
        names: "go golang",
        spans: &[SLASH_COMMENT, STAR_COMMENT, DOUBLE_QUOTES, CHARACTER, Span::raw_string("`", "`")],
        keywords: "break case chan const continue default defer else fallthrough for func go goto if import \
            interface map package range return select struct switch type var any bool byte error float32 float64 \
            int int8 int16 int32 int64 rune string uint uint8 uint16 uint32 uint64 uintptr",
        constants: "true false nil iota",
        ..PROGRAM
    },
    JAVASCRIPT,
    Language {
        names: "typescript ts tsx mts cts",
        keywords: "abstract as async await break case catch class const continue declare default delete do else enum \
            export extends finally for from function if implements import in infer instanceof interface is keyof \
            let namespace new of override private protected public readonly return satisfies static super switch \
            this throw try type typeof var void while yield any bigint boolean never number string symbol unknown",
        ..JAVASCRIPT
    },
    Language {
        names: "python py python3 py3 pyi",
        spans: &[
            Span::line_comment("#"),
            TRIPLE_QUOTES,
            Span::string("'''", Extent::ManyLines),
            DOUBLE_QUOTES,
            SINGLE_QUOTES,
        ],
        keywords: "and as assert async await break case class continue def del elif else except finally for from \
            global if import in is lambda match nonlocal not or pass raise return try while with yield",
        constants: "True False None",
        directive_marks: "@",
        ..PROGRAM
    },
    Language {
        names: "json jsonc jsonl",
        replaces_grammar: true,
        spans: &[SLASH_COMMENT, STAR_COMMENT, DOUBLE_QUOTES],
        key_mark: Some(':'),
        ..DATA
    },
    Language {
        names: "sql",
        spans: &[DASH_COMMENT, STAR_COMMENT, DOUBLE_QUOTES, Span { has_escapes: false, ..SINGLE_QUOTES }],
        keywords: "add all alter and as asc begin between by case commit create cross default delete desc distinct \
            drop else end exists foreign from group having in index inner insert int integer into is join key left \
            like limit not on or order outer over primary references right select set table text then union \
            unique update values varchar view when where with",
        ignores_case: true,
        ..DATA
    },
    Language {
        names: "sh bash zsh",
        spans: &[HASH_COMMENT, DOUBLE_QUOTES, Span { has_escapes: false, ..SINGLE_QUOTES }],
        keywords: "break case continue declare do done elif else esac exit export fi for function if in local \
            readonly return select then until while",
        ..DATA
    },
    Language {
        names: "ruby rb",
        spans: &[HASH_COMMENT, DOUBLE_QUOTES, SINGLE_QUOTES, REGEX],
        directive_marks: "@",
        ..ANY_PROGRAM
    },
    Language { names: "php", spans: &[SLASH_COMMENT, STAR_COMMENT, DOUBLE_QUOTES, SINGLE_QUOTES], ..ANY_PROGRAM },
    Language {
        names: "lua",
        spans: &[Span::block_comment("--[[", "]]"), DASH_COMMENT, DOUBLE_QUOTES, SINGLE_QUOTES],
        ..ANY_PROGRAM
    },
    Language {
        names: "yaml yml",
        spans: &[HASH_COMMENT, DOUBLE_QUOTES, SINGLE_QUOTES.only(Anchor::AfterSpace)],
        key_mark: Some(':'),
        ..DATA
    },
    Language { names: "toml ini", spans: &[HASH_COMMENT, DOUBLE_QUOTES, SINGLE_QUOTES], key_mark: Some('='), ..DATA },
    Language {
        names: "css scss less",
        spans: &[STAR_COMMENT, DOUBLE_QUOTES, SINGLE_QUOTES],
        directive_marks: "@",
        key_mark: Some(':'),
        ..DATA
    },
    Language {
        names: "html xml svg vue svelte markdown md",
        spans: &[Span::block_comment("<!--", "-->"), DOUBLE_QUOTES],
        key_mark: Some('='),
        has_tags: true,
        ..DATA
    },
    Language {
        names: "diff patch",
        spans: &[
            Span::rest_of_line("+", Some(ADDED)).only(Anchor::LineStart),
            Span::rest_of_line("-", Some(REMOVED)).only(Anchor::LineStart),
            Span::rest_of_line("@@", Some(SPECIAL)).only(Anchor::LineStart),
            Span::rest_of_line(" ", None).only(Anchor::LineStart),
        ],
        ..DATA
    },
];

/// Languages without an entry of their own, by how they write comments. The first span is the telling one.
static FAMILIES: [Language; 7] = [
    Language { spans: &[SLASH_COMMENT, STAR_COMMENT, DOUBLE_QUOTES, CHARACTER], ..ANY_PROGRAM },
    Language { spans: &[HASH_COMMENT, DOUBLE_QUOTES, SINGLE_QUOTES.only(Anchor::BeforeValue)], ..ANY_PROGRAM },
    Language { spans: &[DASH_COMMENT, Span::block_comment("{-", "-}"), DOUBLE_QUOTES, CHARACTER], ..ANY_PROGRAM },
    Language { spans: &[Span::line_comment(";"), DOUBLE_QUOTES], ..ANY_PROGRAM },
    Language { spans: &[Span::line_comment("%"), DOUBLE_QUOTES], ..ANY_PROGRAM },
    Language { spans: &[Span::line_comment("!"), DOUBLE_QUOTES, SINGLE_QUOTES], ..ANY_PROGRAM },
    Language { spans: &[Span::block_comment("(*", "*)"), DOUBLE_QUOTES, CHARACTER], ..ANY_PROGRAM },
];

/// For a language of which nothing is known. A comment's mark counts only where it can hardly be an operator.
static UNKNOWN: Language = Language {
    spans: &[
        Span::line_comment("// ").only(Anchor::AfterSpace),
        Span::line_comment("# ").only(Anchor::AfterSpace),
        Span::line_comment("-- ").only(Anchor::AfterSpace),
        Span::line_comment(";").only(Anchor::LineStart),
        Span::line_comment("%").only(Anchor::LineStart),
        DOUBLE_QUOTES,
    ],
    ..ANY_PROGRAM
};

pub fn named(name: &str) -> Option<&'static Language> {
    NAMED.iter().find(|language| language.names.split_ascii_whitespace().any(|own| own == name))
}

/// The first family with a comment that `is_comment` accepts.
pub fn by_comment(is_comment: impl Fn(&str) -> bool) -> &'static Language {
    let has_its_comments = |family: &&Language| {
        let Span { opening, closing, .. } = family.spans[0];
        is_comment(&format!("{opening} remark {closing}"))
    };
    FAMILIES.iter().find(has_its_comments).unwrap_or(&UNKNOWN)
}

pub fn unknown() -> &'static Language {
    &UNKNOWN
}
