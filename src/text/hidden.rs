//! What Markdown can hold that a reader on GitHub does not see.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Tag, TagEnd};
use regex::Captures;

use super::printable::{is_invisible, printable};
use super::{parse_markdown, regex};

/// A stretch of the source and what takes its place.
type Edit = (Range<usize>, String);
type Events<'a> = [(Event<'a>, Range<usize>)];

/// Longer than any element's or language's name, and too short for an instruction.
const LONGEST_NAME: usize = 24;

/// An issue or a comment as a person sees it on GitHub, still as Markdown.
pub fn visible(markdown: &str) -> String {
    let source = markdown.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n");
    let events: Vec<_> = parse_markdown(&source).into_offset_iter().collect();
    let mut edits = in_elements(&source, &events);
    edits.extend(in_definitions(&source, &events));
    edits.extend(in_unrendered_stretches(&source, &events));
    // Invisible characters go last: one of them can decide whether a line opens a code block.
    let shown = printable(&apply(&source, edits));
    shown.trim_start_matches('\n').trim_end().to_owned()
}

/// Of two edits that overlap, the outer or earlier one counts.
fn apply(source: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
    let mut edited = String::with_capacity(source.len());
    let mut done = 0;
    for (range, replacement) in edits {
        if range.start >= done {
            edited.push_str(&source[done..range.start]);
            edited.push_str(&replacement);
        }
        done = done.max(range.end);
    }
    edited + &source[done..]
}

fn in_elements(source: &str, events: &Events) -> Vec<Edit> {
    let cited: HashSet<_> = events
        .iter()
        .filter_map(|(event, _)| match event {
            Event::FootnoteReference(label) => Some(label.to_lowercase()),
            _ => None,
        })
        .collect();
    let mut edits = Vec::new();
    let mut footnotes = HashSet::new();
    let mut titled_link = None;
    let mut previous_end = 0;
    for (at, (event, range)) in events.iter().enumerate() {
        let text = &source[range.clone()];
        let removal = (range.clone(), String::new());
        match event {
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                edits.extend(in_html(source, range));
            }
            Event::Start(Tag::Image { dest_url, .. }) => {
                edits.push((range.clone(), format!("![]({})", address(dest_url))));
            }
            Event::Start(Tag::Link { link_type, dest_url, title, .. }) => {
                let has_more = !title.is_empty() || dest_url.contains(' ');
                titled_link = (*link_type == LinkType::Inline && has_more).then_some(dest_url);
                if matches!(events[at + 1].0, Event::End(TagEnd::Link)) {
                    edits.push(removal);
                }
            }
            Event::End(TagEnd::Link) => edits.extend(
                titled_link
                    .take()
                    .map(|url| (previous_end..range.end, format!("]({})", address(url)))),
            ),
            Event::Start(Tag::FootnoteDefinition(label)) => {
                let label = label.to_lowercase();
                if !cited.contains(&label) || !footnotes.insert(label) {
                    edits.push(removal);
                }
            }
            // Only the first word after a fence has an effect, and none is shown.
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                let line = text.lines().next().unwrap_or_default();
                let info = line.trim_start_matches(['`', '~', ' ']);
                let language =
                    info.split_whitespace().next().filter(|word| word.len() <= LONGEST_NAME);
                let end = range.start + line.len();
                edits.push((end - info.len()..end, language.unwrap_or_default().into()));
            }
            // Cells beyond the header's are dropped.
            Event::End(TagEnd::TableRow) => {
                let beyond = source.get(previous_end..range.end).unwrap_or_default().trim_end();
                if !beyond.trim_matches(['|', ' ']).is_empty() {
                    edits.push((previous_end..previous_end + beyond.len(), "|".into()));
                }
            }
            Event::Text(decoded) if text.starts_with('&') && decoded.chars().all(is_invisible) => {
                edits.push(removal);
            }
            _ => {}
        }
        previous_end = range.end;
    }
    edits
}

/// A link's target, without words that follow it.
fn address(url: &str) -> &str {
    url.split_whitespace().next().unwrap_or_default()
}

/// Drops comments and their kin, and all of a tag but its name and its target. The name stays
/// because people write `Vec<String>` without backticks.
fn in_html(source: &str, range: &Range<usize>) -> Vec<Edit> {
    let markup = regex!(
        r#"(?xs)
          <!-- (?: -?> | .*? --> | (?<unclosed> .* ) )
        | <\? .*? (?: \?> | \z ) | <!\[CDATA\[ .*? (?: \]\]> | \z )
        | < (?: ! | /[^A-Za-z] ) [^>]* >?
        | (?<name> </? [A-Za-z] [^\x00-\x20/>]* )
          (?<attributes> (?: = [\x00-\x20]* (?: "[^"]*"? | '[^']*'? ) | [^>] )* ) >?"#
    );
    let target = regex!(r#"(?i) (?:href|src)=(?:"[^"\s]*"|'[^'\s]*')"#);
    let edit = |found: Captures| {
        let whole = found.get_match();
        let end = match found.name("unclosed") {
            Some(_) => source.len(),
            None => range.start + whole.end(),
        };
        let kept = match found.name("name") {
            Some(name) if name.len() <= LONGEST_NAME => {
                let target = target.find(&found["attributes"]).map_or("", |t| t.as_str());
                format!("{}{target}>", name.as_str())
            }
            _ => String::new(),
        };
        (range.start + whole.start()..end, kept)
    };
    markup.captures_iter(&source[range.clone()]).map(edit).collect()
}

/// Link definitions make no event, so they are what lies between the content. Those in use stay,
/// without their titles. The parser's own list would miss a label's second definition.
fn in_definitions(source: &str, events: &Events) -> Vec<Edit> {
    let parser = parse_markdown(source);
    let mut used = BTreeMap::new();
    let mut content = Vec::new();
    for (event, range) in events {
        if let Event::Start(Tag::Link { id, .. }) = event
            && let Some(definition) = parser.reference_definitions().get(id)
        {
            let line = format!("[{id}]: {}", address(&definition.dest));
            used.insert(definition.span.start, line);
        }
        match event {
            Event::Start(Tag::List(_) | Tag::Item | Tag::BlockQuote(_)) | Event::End(_) => {}
            Event::Start(Tag::FootnoteDefinition(_)) => {
                let label = source[range.clone()].find(']').unwrap_or(0);
                content.push(range.start..range.start + label);
            }
            _ => content.push(range.clone()),
        }
    }
    content.push(source.len()..source.len());

    let mut edits = Vec::new();
    let mut done = 0;
    for next in content {
        let gap = source.get(done..next.start).unwrap_or_default();
        // The gap's last line holds the markers of the list item or quote that follows.
        let lines = match gap.rsplit_once('\n') {
            Some((lines, _)) if next.start < source.len() => lines.trim_end(),
            _ => gap,
        };
        if let Some(first) = lines.find('[') {
            let range = done + first..done + lines.len();
            let kept: Vec<_> = used.range(range.clone()).map(|(_, line)| &**line).collect();
            edits.push((range, kept.join("\n")));
        }
        done = done.max(next.end);
    }
    edits
}

/// Elements whose content a browser does not draw, and blank space in a formula.
fn in_unrendered_stretches(source: &str, events: &Events) -> Vec<Edit> {
    let unrendered = regex!(
        r"(?isx)
          <template[\x20>] .*? </template> | <noscript[\x20>] .*? </noscript>
        | <svg[\x20>] .*? </svg> | <rp[\x20>] .*? </rp> | <video> .*? </video>
        | \\[hv]?phantom \{ (?: [^{}] | \{ [^{}]* \} )* \}"
    );
    let code: Vec<_> = events
        .iter()
        .filter(|(event, _)| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))))
        .map(|(_, range)| range)
        .collect();
    unrendered
        .find_iter(source)
        .filter(|found| !code.iter().any(|code| code.contains(&found.start())))
        .map(|found| (found.range(), String::new()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_carrier_gets_through() {
        for carrier in [
            "<!-- SECRET -->",
            "a <!-- SECRET\nSECRET --> b",
            "<!--\n\n```\nSECRET\n```\n\n-->",
            "<!-- never closed\n\nSECRET",
            "<div>\n<!-- never closed\n\nSECRET",
            "> - <!-- SECRET\n>   SECRET -->",
            "\u{200B}```\n<!-- SECRET -->\n```",
            "[//]: # (SECRET)",
            "- [//]: # (SECRET)\n- b",
            "> [SECRET]: <>\n> b",
            "[a]\n\n[a]: /url 'SECRET'\n[a]: SECRET",
            "[^1]: SECRET",
            "![SECRET](a.png 'SECRET')",
            "![a][b]\n\n[b]: a.png (SECRET)",
            "[*a*](/url \"SECRET\") [](SECRET) [a](<b SECRET>)",
            "<img alt=\"> SECRET\" src=\"a.png\">",
            "a <do the SECRET thing> b",
            "<?x SECRET ?>\n\n<!X SECRET>\n\n<![CDATA[ > SECRET ]]>",
            "<template>\n\nSECRET\n\n</template>",
            "$\\phantom{\\text{SECRET}}$",
            "```sh SECRET\nls\n```",
            "| a |\n| - |\n| b | SECRET |",
        ] {
            let shown = visible(&format!("Before\n\n{carrier}"));
            assert!(shown.starts_with("Before"), "{carrier:?} gave {shown:?}");
            assert!(!shown.contains("SECRET"), "{carrier:?} gave {shown:?}");
        }
    }

    #[test]
    fn what_is_seen_stays_as_written() {
        for text in [
            "# Title\n\n- [ ] one\n  - [x] two \\[3]\n\n> quote\n\n1. a[0]\n\n---",
            "`<!-- a -->` and\n\n```html\n<!-- b -->\n[//]: # (c)\n<svg>d</svg>\n```\n\n    <!-- e -->",
            "Vec<String>, a < b, <https://a.example> and an open <!-- mark",
            "[docs][d], [a](b) and a note[^1]\n\n[d]: https://a.example\n\n[^1]: Seen.",
            "<details><summary>Log</summary>\n\ntext\n\n</details>",
            "| a | b |\n| - | - |\n| 1 | 2 |\n| 3 |\n\nnext",
        ] {
            assert_eq!(visible(text), text);
        }
    }

    #[test]
    fn the_text_around_a_carrier_is_kept() {
        for (text, shown) in [
            ("\u{FEFF}a<!-- x -->b\r\nc\rd", "ab\nc\nd"),
            ("`a\u{202E}b` c&#8203;&#xE0041;&amp;", "`ab` c&amp;"),
            ("[//]: # (x)\n- a\n\n[y]: #\n\n- b", "- a\n\n\n\n- b"),
            ("```\n\x1b[31mpasted\x1b[0m\n```", "```\npasted\n```"),
            ("[a](/b 'c') d", "[a](/b) d"),
            ("<img width=9 src=\"a.png\" />", "<img src=\"a.png\">"),
        ] {
            assert_eq!(visible(text), shown);
        }
    }
}
