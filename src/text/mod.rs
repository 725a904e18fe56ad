//! Text that crosses a trust boundary.

mod commit;
mod fit;
mod github;
mod hidden;
mod printable;
mod secrets;

pub use commit::{without_closing_keywords, without_skip_ci};
pub use fit::{clip, duration, fenced, one_line};
pub use github::{cell, for_github};
pub use hidden::visible;
pub use printable::for_terminal;
pub use secrets::{names_a_secret, redact, secret_reason};

use pulldown_cmark::{Options, Parser};

/// A `&'static Regex` that is compiled on first use, so that start-up pays for none.
macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<::regex::Regex> = std::sync::LazyLock::new(|| {
            ::regex::Regex::new($pattern).expect("the pattern is valid")
        });
        &*REGEX
    }};
}
pub(crate) use regex;

/// Reads Markdown with the extensions that GitHub has.
pub(crate) fn parse_markdown(markdown: &str) -> Parser<'_> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS;
    Parser::new_ext(markdown, options)
}
