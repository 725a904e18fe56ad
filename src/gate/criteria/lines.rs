//! An issue's Markdown as a flat run of lines, each with its place in the structure.

use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use crate::text::{one_line, parse_markdown, regex};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Heading(usize),
    /// The first line of a list item, or a table's row.
    Item,
    /// The first line of a paragraph.
    Paragraph,
    /// A further line of an item or a paragraph.
    Continuation,
    /// A whole code block.
    Code,
    Rule,
}

#[derive(Debug)]
pub(super) struct Line {
    pub kind: Kind,
    /// How many list items hold it.
    pub depth: usize,
    /// It starts in the first column, whatever list Markdown takes it to continue.
    pub flush: bool,
    /// Inline Markdown.
    pub text: String,
}

#[derive(Default)]
struct Reader {
    lines: Vec<Line>,
    depth: usize,
    /// The kind of the line that the next text opens. `None` while a line is being written.
    next: Option<Kind>,
    link_ends: Vec<String>,
    columns: Vec<String>,
    column: usize,
}

pub(super) fn lines(markdown: &str) -> Vec<Line> {
    let mut reader = Reader::default();
    let mut events = parse_markdown(markdown).into_offset_iter();
    while let Some((event, range)) = events.next() {
        let flush = range.start == 0 || markdown[..range.start].ends_with('\n');
        match event {
            Event::Start(tag @ (Tag::CodeBlock(_) | Tag::HtmlBlock | Tag::TableHead)) => {
                let inside = events.by_ref().map(|(event, _)| event);
                reader.block(&tag, inside.take_while(|event| *event != Event::End(tag.to_end())));
            }
            event => reader.event(event, &markdown[range], flush),
        }
    }
    reader.lines.into_iter().filter_map(as_typed).collect()
}

impl Reader {
    fn event(&mut self, event: Event, source: &str, flush: bool) {
        match event {
            Event::Start(Tag::Heading { level, .. }) => {
                self.next = Some(Kind::Heading(level as usize))
            }
            Event::Start(Tag::Item | Tag::TableRow) => {
                self.depth += 1;
                self.column = 0;
                self.next = Some(Kind::Item);
            }
            Event::End(TagEnd::Item | TagEnd::TableRow) => {
                self.depth -= 1;
                self.next = Some(Kind::Paragraph);
            }
            Event::Start(Tag::Paragraph) if self.next == Some(Kind::Item) => {}
            Event::Start(Tag::Paragraph) | Event::End(TagEnd::Heading(_)) => {
                self.next = Some(Kind::Paragraph)
            }
            Event::Start(Tag::TableCell) => {
                let separator = if self.column == 0 { "" } else { "; " };
                let lead = match self.columns.get(self.column).filter(|name| !name.is_empty()) {
                    Some(name) => format!("{separator}{name} = "),
                    None => separator.to_owned(),
                };
                self.column += 1;
                self.write(&lead, false);
            }
            Event::SoftBreak | Event::HardBreak => self.next = Some(Kind::Continuation),
            Event::Rule => self.push(Kind::Rule, source),
            Event::Text(text) => self.write(&text, flush),
            Event::Code(_) | Event::FootnoteReference(_) => self.write(source, flush),
            Event::InlineHtml(tag) => self.write(&without_layout(&tag), flush),
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => {
                self.write(&source[..1], flush)
            }
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => {
                self.write(&source[..2], flush)
            }
            Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough) => {
                self.write("~~", flush)
            }
            Event::Start(Tag::Link { link_type, dest_url, .. }) => {
                self.link_ends.push(match link_type {
                    LinkType::Autolink | LinkType::Email => String::new(),
                    _ => format!(" ({dest_url})"),
                })
            }
            Event::End(TagEnd::Link) => {
                let end = self.link_ends.pop().unwrap_or_default();
                self.write(&end, false);
            }
            _ => {}
        }
    }

    /// A block that is read whole.
    fn block<'a>(&mut self, tag: &Tag, inside: impl Iterator<Item = Event<'a>>) {
        let mut cells = vec![String::new()];
        for event in inside {
            match (event, cells.last_mut()) {
                (Event::Text(text) | Event::Code(text) | Event::Html(text), Some(cell)) => {
                    cell.push_str(&text)
                }
                (Event::End(TagEnd::TableCell), _) => cells.push(String::new()),
                _ => {}
            }
        }
        match tag {
            Tag::TableHead => self.columns = cells,
            Tag::HtmlBlock if !cells[0].trim_start().starts_with("<pre") => self.html(&cells[0]),
            _ => self.push(Kind::Code, cells[0].trim_end()),
        }
    }

    fn html(&mut self, html: &str) {
        let opener = regex!(
            r"(?i-u)<(?:h([1-6])|(li|tr)|(summary)|/?(?:p|ul|ol|table|div)|(/details|hr))>|</(?:h[1-6]|summary)>"
        );
        let split = opener.replace_all(html, "\n$0");
        let outer = self.depth;
        for line in split.lines() {
            let text = without_layout(line);
            let found = opener.captures(line);
            let part = |n| found.as_ref().and_then(|found| found.get(n));
            if let Some(level) = part(1).and_then(|level| level.as_str().parse().ok()) {
                self.next = Some(Kind::Heading(level));
            } else if part(2).is_some() {
                (self.next, self.depth) = (Some(Kind::Item), outer + 1);
            } else if part(3).is_some() {
                self.push(Kind::Paragraph, &format!("**{}**", text.trim_matches(['*', ' '])));
                continue;
            } else if part(4).is_some() {
                self.push(Kind::Rule, "---");
            } else if line.starts_with("</") && self.next.is_none() {
                (self.next, self.depth) = (Some(Kind::Paragraph), outer);
            } else if self.next.is_none() {
                self.next = Some(Kind::Continuation);
            }
            if !text.trim().is_empty() {
                self.write(&text, true);
            }
        }
        (self.next, self.depth) = (Some(Kind::Paragraph), outer);
    }

    fn write(&mut self, text: &str, flush: bool) {
        match (self.next.take(), self.lines.last_mut()) {
            (None, Some(line)) => line.text.push_str(text),
            (kind, _) => self.lines.push(Line {
                kind: kind.unwrap_or(Kind::Paragraph),
                depth: self.depth,
                flush,
                text: text.to_owned(),
            }),
        }
    }

    fn push(&mut self, kind: Kind, text: &str) {
        self.next = Some(kind);
        self.write(text, false);
        self.next = Some(Kind::Paragraph);
    }
}

/// Without the tags that only lay text out. Others, such as the one in `Vec<T>`, are words.
fn without_layout(html: &str) -> String {
    let layout = regex!(
        r"(?i-u)</?(?:h[1-6]|p|ul|ol|li|br|hr|div|span|em|details|summary|table|thead|tbody|t[rdh]|sub|sup)>|<img(?u:[^>]*)>"
    );
    let html = regex!("</?(?:b|strong)>").replace_all(html, "**");
    layout.replace_all(&html, " ").into_owned()
}

/// Reads the bullets and headings that a person meant and Markdown did not see.
fn as_typed(mut line: Line) -> Option<Line> {
    if line.kind == Kind::Code {
        return Some(line);
    }
    line.text = one_line(&line.text);
    if matches!(line.kind, Kind::Paragraph | Kind::Continuation) {
        let bullet = regex!(
            r"^(?:[•◦▪●‣·☐☑✅✓✔]\x{FE0F}? ?|[-–—*+] |[-*]?\[[ xX]?\] ?|\(?(?:[0-9]{1,2}|[a-z])\) |[0-9]{1,2}\. |AC[ -]?[0-9]+[:.)] )"
        );
        if let Some(hashes) = regex!("^(?:#{2,6} ?|# )").find(&line.text) {
            line.kind = Kind::Heading(hashes.as_str().trim_end().len());
            line.text.drain(..hashes.end());
        } else if let Some(marker) = bullet.find(&line.text) {
            line.kind = Kind::Item;
            line.depth = if line.flush { 1 } else { line.depth + 1 };
            line.text.drain(..marker.end());
        }
    }
    if line.kind == Kind::Item {
        line.text = regex!(r"^\[[ xX]?\] ?").replace(&line.text, "").into_owned();
    }
    (!line.text.is_empty()).then_some(line)
}
