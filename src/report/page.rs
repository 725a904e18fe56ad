//! Text for stdout that is safe to print and fits the terminal.

use console::{Style, Term, truncate_str};

use crate::text::{for_terminal, one_line};

const USUAL_WIDTH: usize = 80;

pub struct Page {
    pub width: usize,
    lines: Vec<String>,
}

impl Page {
    pub fn new(width: usize) -> Self {
        Self { width, lines: Vec::new() }
    }

    pub fn for_stdout() -> Self {
        let columns = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
        Self::new(columns.unwrap_or(USUAL_WIDTH).clamp(40, 120))
    }

    /// An empty line, unless the page is empty.
    pub fn gap(&mut self) {
        if !self.lines.is_empty() {
            self.lines.push(String::new());
        }
    }

    /// One line, cut to the width. `lead` is our own text, and may be styled.
    pub fn row(&mut self, lead: &str, text: &str) {
        let line = format!("{lead}{}", one_line(&for_terminal(text)));
        self.lines.push(truncate_str(line.trim_end(), self.width, "…").into_owned());
    }

    pub fn heading(&mut self, text: &str) {
        self.gap();
        self.row(&Style::new().bold().apply_to(text).to_string(), "");
    }

    /// Wrapped between words, so that a path or a URL stays whole.
    pub fn paragraph(&mut self, lead: &str, text: &str) {
        let hang = " ".repeat(console::measure_text_width(lead));
        let options = textwrap::Options::new(self.width)
            .initial_indent(lead)
            .subsequent_indent(&hang)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let text = for_terminal(text).replace('\t', " ");
        self.lines.extend(textwrap::wrap(text.trim_end(), options).into_iter().map(Into::into));
    }

    /// Never cut or wrapped, since it is there to be copied.
    pub fn verbatim(&mut self, lead: &str, text: &str) {
        self.lines.push(format!("{lead}{}", for_terminal(text).replace('\n', " ")));
    }

    pub fn text(&self) -> String {
        self.lines.join("\n")
    }
}
