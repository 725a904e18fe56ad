//! What an issue asks for, as the criteria that the Completion gate validates.

mod labels;
mod lines;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::labels::{Label, Rank, Topic, carries_on, ends_in_colon, label};
use self::lines::{Kind, Line, lines};
use crate::text::{fenced, for_terminal, one_line, regex, visible};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    AcceptanceCriteria,
    Description,
    Title,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Criteria {
    pub source: Source,
    /// Never empty.
    pub items: Vec<String>,
}

/// The issue's acceptance criteria, else its description, else its title.
pub fn criteria(title: &str, body: &str) -> Criteria {
    let body = visible(body);
    let unanswered = regex!(r"(?m)^### .*\n\s*_No response_[ \t]*$\n*");
    let body = unanswered.replace_all(&body, "");
    let lines = lines(&body);
    let listed = Outline::of(&lines).criteria();
    let (source, items) = if !listed.is_empty() {
        (Source::AcceptanceCriteria, listed)
    } else if describes(&lines) {
        (Source::Description, vec![body.trim_end().to_owned()])
    } else {
        (Source::Title, vec![one_line(&for_terminal(title))])
    };
    Criteria { source, items }
}

/// False for a template that nobody filled in.
fn describes(lines: &[Line]) -> bool {
    let says_something = |line: &Line| match label(line) {
        Some(label) => !label.rest.is_empty() || lines.len() == 1 && label.topic.is_none(),
        None => line.kind != Kind::Rule && !is_filler(&line.text),
    };
    lines.iter().any(says_something)
}

fn is_filler(text: &str) -> bool {
    regex!(
        r"(?ix) ^ [*_(]* (?-u: no\ response | n/?a | none | tb[dc] | todo | see\ (?:the\ )?title
          | (?:many\ )? thanks (?:\ in\ advance)? | thank\ you | /?cc:? (?:,?\ @[\w/-]+)+ )? [-.!…*_)\ ]* $"
    )
    .is_match(text)
}

/// A label, a paragraph or a list item.
struct Node {
    rank: Rank,
    topic: Option<Topic>,
    text: String,
    parent: Option<usize>,
}

/// The issue as a tree, in reading order.
#[derive(Default)]
struct Outline {
    nodes: Vec<Node>,
    /// The last node and those that hold it, outermost first.
    open: Vec<usize>,
}

impl Outline {
    fn of(lines: &[Line]) -> Outline {
        let mut outline = Outline::default();
        let mut after_rule = false;
        for line in lines {
            match (label(line), line.kind) {
                // Among criteria, an item such as `Acceptance tests` is one more of them.
                (Some(label), Kind::Item)
                    if label.topic == Some(Topic::Criteria) && outline.lists_criteria(line) =>
                {
                    outline.add(label.rank, None, &line.text);
                }
                (Some(label), _) => outline.add_label(line, label),
                (None, Kind::Rule) => {}
                (None, Kind::Item) => outline.add(Rank::Item(line.depth), None, &line.text),
                (None, Kind::Code) => outline.add_code(line),
                (None, _) => {
                    // Prose below a rule is a footer.
                    if after_rule && line.depth == 0 {
                        outline.add(Rank::Section, Some(Topic::Aside), "");
                    }
                    outline.add_prose(line);
                }
            }
            after_rule = line.kind == Kind::Rule;
        }
        outline
    }

    fn lists_criteria(&self, item: &Line) -> bool {
        let open = self.open.iter().rev().map(|&node| &self.nodes[node]);
        let mut holders = open.filter(|node| node.rank < Rank::Item(item.depth));
        holders.find_map(|node| node.topic) == Some(Topic::Criteria)
    }

    fn add(&mut self, rank: Rank, topic: Option<Topic>, text: &str) {
        self.open.retain(|&node| self.nodes[node].rank < rank);
        let parent = self.open.last().copied();
        self.open.push(self.nodes.len());
        self.nodes.push(Node { rank, topic, text: text.to_owned(), parent });
    }

    fn add_label(&mut self, line: &Line, Label { mut rank, topic, rest }: Label) {
        if matches!(rank, Rank::Bold | Rank::Colon) {
            match topic {
                None => self.keep_section_open(rank, &line.text),
                Some(Topic::Criteria) => {}
                Some(_) => rank = Rank::Section,
            }
        }
        self.add(rank, topic, &line.text);
        if !rest.is_empty() {
            self.add(Rank::Prose, None, rest);
        }
    }

    /// A label like the section's own ends it, unless it comes first or reads on from the list.
    fn keep_section_open(&mut self, rank: Rank, text: &str) {
        let is_section = |&&node: &&usize| self.nodes[node].topic == Some(Topic::Criteria);
        if let Some(&section) = self.open.iter().rfind(is_section)
            && (rank..=Rank::Colon).contains(&self.nodes[section].rank)
            && (section + 1 == self.nodes.len() || carries_on(text))
        {
            self.nodes[section].rank = Rank::Section;
        }
    }

    fn add_prose(&mut self, line: &Line) {
        match self.continued_by(line) {
            Some(node) => node.text = format!("{} {}", node.text, line.text),
            None => {
                self.open.retain(|&node| self.nodes[node].rank <= Rank::Item(line.depth));
                self.add(Rank::Prose, None, &line.text);
            }
        }
    }

    /// Code is never a criterion, but it completes the item it is in or the line that announces it.
    fn add_code(&mut self, line: &Line) {
        if let Some(node) = self.nodes.last_mut()
            && (line.depth > 0 || node.rank <= Rank::Colon || ends_in_colon(&node.text))
        {
            node.text = format!("{}\n{}", node.text, fenced(&line.text));
        }
    }

    fn continued_by(&mut self, line: &Line) -> Option<&mut Node> {
        let node = match line.kind {
            Kind::Continuation => *self.open.last()?,
            _ => {
                *self.open.iter().find(|&&node| self.nodes[node].rank == Rank::Item(line.depth))?
            }
        };
        Some(&mut self.nodes[node]).filter(|node| node.rank > Rank::Colon && node.topic.is_none())
    }

    /// The leaves of the criteria sections, each after the words of all that holds it.
    fn criteria(&self) -> Vec<String> {
        let mut criteria = Vec::new();
        for (at, leaf) in self.nodes.iter().enumerate() {
            let is_parent = self.nodes[at + 1..]
                .iter()
                .take_while(|node| node.parent >= Some(at))
                .any(|node| node.parent == Some(at) && node.topic.is_none());
            let mut path =
                std::iter::successors(Some(leaf), |node| Some(&self.nodes[node.parent?]));
            let mut words: Vec<_> = path
                .clone()
                .map_while(|node| node.topic.is_none().then_some(&*node.text))
                .collect();
            let topic = path.find_map(|node| node.topic);
            if topic != Some(Topic::Criteria)
                || is_parent
                || leaf.topic.is_some()
                || is_filler(&leaf.text)
            {
                continue;
            }
            words.reverse();
            words.pop();
            let context: String = words.into_iter().map(as_context).collect();
            criteria.push(context + &leaf.text);
        }
        criteria
    }
}

fn as_context(text: &str) -> String {
    let plain = regex!(r"^\*\*([^*]+)\*\*:?$").replace(text, "$1");
    let end = if plain.contains('\n') { "\n" } else { ": " };
    format!("{}{end}", plain.trim_end_matches([':', '.', ' ']))
}
