//! One side of a hunk, with its comments and strings told from its code.

use std::ops::Range;

use regex::{Captures, Regex};

use super::diff::Line;
use super::language::Language;
use crate::text::regex;

pub(super) struct Code {
    /// Without comments.
    pub text: String,
    /// The same, with what is between quotes blanked too.
    bare: String,
}

/// One `Code` for each of a file's hunks. They are read together since a comment can span them.
pub(super) fn read(hunks: &[&[Line]], language: Language) -> Vec<Code> {
    let mut lines = hunks.concat();
    blank_block_comments(&mut lines, language);
    let mut lines = lines.iter();
    let code = |hunk: &&[Line]| {
        let mut code = Code { text: String::new(), bare: String::new() };
        for line in lines.by_ref().take(hunk.len()) {
            code.push(line.text, language);
        }
        code
    };
    hunks.iter().map(code).collect()
}

/// Only a comment that the change opens and the diff shows closed counts. The context begins
/// anywhere, so nothing can be told from a mark in it.
fn blank_block_comments(lines: &mut [Line], language: Language) {
    for at in 0..lines.len() {
        for (open, close) in language.block_comments() {
            let Some(rest) = lines[at].text.trim_start().strip_prefix(open) else {
                continue;
            };
            if let Some((_, after)) = rest.split_once(close) {
                lines[at].text = after;
            } else if lines[at].changed
                && let Some(length) = lines[at + 1..].iter().position(|l| l.text.contains(close))
            {
                lines[at..=at + 1 + length].iter_mut().for_each(|line| line.text = "");
            }
        }
    }
}

impl Code {
    fn push(&mut self, line: &str, language: Language) {
        let mut quote = None;
        let mut escaped = false;
        let is_doc = language.line_comment() == "//" && line.trim_start().starts_with("* ");
        for (at, c) in line.char_indices() {
            let rest = &line[at..];
            if is_doc
                || quote.is_none()
                    && rest.starts_with(language.line_comment())
                    && !line.starts_with("//go:build")
            {
                break;
            }
            self.text.push(c);
            if quote.is_some() && (escaped || quote != Some(c)) {
                self.bare.extend(std::iter::repeat_n('~', c.len_utf8()));
                escaped = !escaped && c == '\\';
            } else {
                self.bare.push(c);
                quote = (quote.is_none() && language.quotes().contains(&c)).then_some(c);
            }
        }
        self.text.push('\n');
        self.bare.push('\n');
    }

    /// The matches that start outside a string, each with its range less leading space.
    pub fn find<'a>(
        &'a self,
        pattern: &'a Regex,
    ) -> impl Iterator<Item = (Range<usize>, Captures<'a>)> {
        pattern.captures_iter(&self.text).filter_map(|found| {
            let end = found.get_match().end();
            let start = end - found[0].trim_start().len();
            (!self.bare[start..].starts_with('~')).then_some((start..end, found))
        })
    }

    /// The whole line that holds `at`.
    pub fn line(&self, at: usize) -> Range<usize> {
        let start = self.text[..at].rfind('\n').map_or(0, |end| end + 1);
        start..self.text[at..].find('\n').map_or(self.text.len(), |end| at + end + 1)
    }

    /// From `start` to the first line end or semicolon outside brackets.
    pub fn statement(&self, start: usize) -> &str {
        let mut depth = 0;
        let length = self.bare[start..].bytes().position(|byte| {
            depth += i32::from(b"([{".contains(&byte)) - i32::from(b")]}".contains(&byte));
            depth < 0 || depth == 0 && b"\n;".contains(&byte)
        });
        &self.text[start..length.map_or(self.text.len(), |length| start + length)]
    }

    /// A declaration with the attributes above it and the lines that are indented below it.
    pub fn block(&self, declaration: &Range<usize>) -> Range<usize> {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let first = self.line(declaration.start);
        let level = indent(&self.text[first.clone()]);
        let attributes = self.text[..first.start]
            .split_inclusive('\n')
            .rev()
            .take_while(|line| regex!(r"^[ \t]*(?:@|\#\[)").is_match(line));
        let signature_end = self.line(declaration.end - 1).end;
        let body = self.text[signature_end..].split_inclusive('\n').take_while(|line| {
            line.trim().is_empty()
                || indent(line) > level
                || line.trim_start().starts_with([')', '{'])
        });
        first.start - attributes.map(str::len).sum::<usize>()
            ..signature_end + body.map(str::len).sum::<usize>()
    }
}
