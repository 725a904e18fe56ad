//! An agent's Markdown, made safe to post under the user's name.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag};
use regex::Captures;

use super::printable::printable;
use super::{clip, one_line, parse_markdown, redact, regex, without_closing_keywords};

/// A zero-width space: it breaks a word for GitHub and not for a reader.
const BREAK: char = '\u{200B}';

/// Markdown that holds no secret, notifies nobody, closes nothing, and cannot hide or swallow what
/// is posted after it.
pub fn for_github(text: &str, max_bytes: usize) -> String {
    let text = defused(&without_html(printable(text)));
    fit(text.trim_start_matches('\n').trim_end(), max_bytes, |text| {
        closed(without_mentions(&without_html(text.to_owned())))
    })
}

/// The same on one line, for a table cell or a list item. It is Markdown, so it does not belong
/// inside backticks; backticks in `text` work.
pub fn cell(text: &str, max_bytes: usize) -> String {
    let text = printable(text);
    let text = regex!(r"(?s)<!--.*?-->").replace_all(&text, "");
    fit(&one_line(&defused(&text)), max_bytes, |line| {
        let line = without_mentions(&inline(line));
        // An odd number of backslashes escapes a pipe, even in a code span.
        regex!(r"(\\*)\|").replace_all(&line, r"$1$1\|").into_owned()
    })
}

/// What holds in code as well: a squash merge makes a commit message of the description, and the
/// driver finds its section markers by their text.
fn defused(text: &str) -> String {
    without_closing_keywords(&redact(text)).replace("<!--", &format!("<!{BREAK}--"))
}

/// Cuts before `finish`, since a cut can turn code into live text.
fn fit(text: &str, max_bytes: usize, finish: impl Fn(&str) -> String) -> String {
    let mut room = max_bytes.min(text.len());
    loop {
        let finished = finish(&clip(text, room));
        if finished.len() <= max_bytes {
            return finished;
        }
        room = room * max_bytes / finished.len();
    }
}

fn ranges(text: &str, wanted: fn(&Event) -> bool) -> Vec<Range<usize>> {
    parse_markdown(text)
        .into_offset_iter()
        .filter_map(|(event, range)| wanted(&event).then_some(range))
        .collect()
}

fn is_html(event: &Event) -> bool {
    matches!(event, Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_))
}

fn outside_code(text: &str, change: impl Fn(&str) -> String) -> String {
    let is_code = |event: &Event| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let mut changed = String::new();
    let mut done = 0;
    for code in ranges(text, is_code) {
        changed += &change(&text[done..code.start]);
        done = code.end;
        changed += &text[code];
    }
    changed + &change(&text[done..])
}

/// Removes comments, and shows every tag as text but for folds and line breaks.
fn without_html(mut text: String) -> String {
    let markup =
        regex!(r"(?s)<!--(?:-?>|.*?(?:-->|\z))|(?i-u:</?(?:details(?: open)?|summary|br ?/?)>)|<");
    // The lines of a former HTML block are Markdown now, and may bring more HTML to light.
    loop {
        let mut changed = text.clone();
        for html in ranges(&text, is_html).into_iter().rev() {
            let inert =
                markup.replace_all(&text[html.clone()], |found: &Captures| match &found[0] {
                    "<" => "&lt;".to_owned(),
                    comment if comment.starts_with("<!") => String::new(),
                    allowed => allowed.to_owned(),
                });
            changed.replace_range(html, &inert);
        }
        if changed == text {
            return text;
        }
        text = changed;
    }
}

fn without_mentions(text: &str) -> String {
    // Links and addresses are matched only to be passed over.
    let mention = regex!(
        r"(?ix-u)
          \b https?:// [\w.:-]+ / [\w./@%+=?&\#-]* | [a-z0-9]@
        | (?<sign> @ | &\#0*64; | &\#x0*40; | &commat; ) (?<name> [a-z0-9] | &\# )"
    );
    outside_code(text, |prose| {
        let defuse = |found: &Captures| match found.name("sign") {
            Some(sign) => format!("{}{BREAK}{}", sign.as_str(), &found["name"]),
            None => found[0].to_owned(),
        };
        mention.replace_all(prose, defuse).into_owned()
    })
}

/// Ends the code fence and the folds that the text leaves open.
fn closed(mut text: String) -> String {
    let followed = format!("{text}\n\nnext");
    let is_fence =
        |event: &Event| matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))));
    if let Some(block) = ranges(&followed, is_fence).pop()
        && block.end == followed.len()
        && let Some(fence) = regex!("`{3,}|~{3,}").find(&followed[block])
    {
        text = format!("{text}\n{}", fence.as_str());
    }
    let open_folds = ranges(&text, is_html)
        .into_iter()
        .flat_map(|html| regex!("(?i-u)</?details").find_iter(&text[html]))
        .fold(0_usize, |open, tag| {
            if tag.as_str().starts_with("</") { open.saturating_sub(1) } else { open + 1 }
        });
    text + &"\n\n</details>".repeat(open_folds)
}

/// One line that opens no block, no tag and no code span which it does not close.
fn inline(line: &str) -> String {
    // After a word, the line can only be read as part of a paragraph.
    const WORD: &str = "a ";
    let escaped = outside_code(&format!("{WORD}{line}"), |prose| {
        let escape = |found: &Captures| match &found[0] {
            "<" | r"\<" => "&lt;".to_owned(),
            "`" | r"\`" => "&#96;".to_owned(),
            r"\" => r"\\".to_owned(),
            pair => pair.to_owned(),
        };
        regex!(r"\\.|\\$|[<`]").replace_all(prose, escape).into_owned()
    });
    let mut line = escaped[WORD.len()..].to_owned();
    if parse_markdown(&line).next() != Some(Event::Start(Tag::Paragraph))
        && let Some(marker) = line.find(|c: char| c.is_ascii_punctuation())
    {
        line.insert(marker, '\\');
    }
    line
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::text::visible;

    fn posted(text: &str) -> String {
        for_github(text, 1000).replace(BREAK, "·")
    }

    #[test]
    fn ordinary_markdown_is_posted_as_it_is() {
        let text = "## Why\n\nSee #3, me@a.example and https://npmjs.com/@scope/x.\n\n\
                    ```py\n@cache\ndef f() -> List<int>: ...\n```\n\n\
                    <details><summary>Log</summary>\n\n`@tag`\n\n</details>";
        assert_eq!(posted(text), text);
    }

    #[test]
    fn orders_to_github_are_defused() {
        for (text, safe) in [
            ("@ann, _@org/team_ \\@bo &#64;cy", "@·ann, _@·org/team_ \\@·bo &#64;·cy"),
            ("fi<!-- -->xes #1 `closes #2`", "fixes issue #1 `closes issue #2`"),
            ("a\n\n<!-- notes -->\nb `<!-- c -->`", "a\n\n\nb `<!·-- c -->`"),
            ("<pre>\nVec<T>", "&lt;pre>\nVec&lt;T>"),
            ("\x1b[1mbold\x07\r\n~~~~\nopen", "bold\n~~~~\nopen\n~~~~"),
            ("<details>\n\nopen", "<details>\n\nopen\n\n</details>"),
        ] {
            assert_eq!(posted(text), safe);
        }
    }

    #[test]
    fn a_cut_leaves_no_fence_open_and_no_part_of_a_token() {
        let log = format!("```\n{}```", "line\n".repeat(50));
        assert_eq!(for_github(&log, 22), "```\nline\nline\nl…\n```");
        let token = format!("key ghp_{}", "a1".repeat(18));
        assert_eq!(for_github(&token, 20), "key [redacted]");
    }

    #[test]
    fn a_cell_is_one_inert_line() {
        for (text, safe) in [
            ("a | b\r\n`c | <d>`", r"a \| b `c \| <d>`"),
            ("</table> <!-- x --> `open", "&lt;/table> &#96;open"),
            ("# big", r"\# big"),
            ("1. first\\", r"1\. first\\"),
            ("[a]: b", r"\[a]: b"),
            ("", ""),
        ] {
            assert_eq!(cell(text, 100), safe);
        }
    }

    fn markdown() -> impl Strategy<Value = String> {
        let pieces = "`,```,~~~,\n,\n\n, ,    ,- ,> ,|,\\,<!--,-->,<div>,<pre>,<?,<details>,<a b=\",\
                      @ann, fixes ,#1,é,\u{200B},[a],[^a],: ,(,),![,],\r,\t,| a |\n|-|\n";
        let piece = prop::sample::select(pieces.split(',').collect::<Vec<_>>());
        prop::collection::vec(piece, 0..24).prop_map(|pieces| pieces.concat())
    }

    fn mentions(markdown: &str) -> bool {
        let mut in_code = false;
        parse_markdown(markdown).any(|event| {
            match event {
                Event::Start(tag) => in_code = matches!(tag, Tag::CodeBlock(_)),
                Event::End(_) => in_code = false,
                Event::Text(text) | Event::Html(text) if !in_code => {
                    return regex!("(^|[^a-z0-9])@ann").is_match(&text);
                }
                _ => {}
            }
            false
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_follows_a_post_is_still_read(text in markdown(), max in 0..200_usize) {
            let safe = for_github(&text, max);
            prop_assert!(safe.len() <= max);
            prop_assert!(!safe.contains("<!--") && !safe.contains("fixes #1"), "{safe:?}");
            prop_assert!(!mentions(&safe), "{safe:?}");
            let body = format!("{safe}\n\n# Next");
            let last = ranges(&body, |event| matches!(event, Event::Start(Tag::Heading { .. }))).pop();
            prop_assert_eq!(last.map(|range| &body[range]), Some("# Next"));
        }

        #[test]
        fn a_cell_stays_in_its_column(text in markdown(), max in 0..200_usize) {
            let safe = cell(&text, max);
            prop_assert!(safe.len() <= max);
            let table = format!("| a | b |\n| - | - |\n| {safe} | last |");
            prop_assert!(ranges(&table, is_html).is_empty() && !mentions(&table), "{safe:?}");
            let last = ranges(&table, |event| matches!(event, Event::Start(Tag::TableCell))).pop();
            prop_assert_eq!(last.map(|range| table[range].trim()), Some("last"));
        }

        #[test]
        fn any_markdown_can_be_read(text in markdown()) {
            let shown = visible(&format!("Kept\n\n{text}"));
            prop_assert!(shown.starts_with("Kept") && !shown.contains(['\r', BREAK]), "{shown:?}");
        }
    }
}
