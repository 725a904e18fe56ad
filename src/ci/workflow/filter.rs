//! Branch, tag and path filters, in GitHub's own pattern language.
//!
//! <https://docs.github.com/actions/reference/workflows-and-actions/workflow-syntax#filter-pattern-cheat-sheet>

use regex::RegexSet;
use yaml_rust2::Yaml;

use super::{Runs, yaml};

/// A list such as `paths`, or its twin `paths-ignore`.
#[derive(Clone, Debug)]
pub enum Filter {
    Patterns {
        patterns: RegexSet,
        /// What a match of each pattern does.
        rules: Vec<Rule>,
        /// The answer where none matches.
        otherwise: Runs,
    },
    /// A key with no patterns, of which GitHub's documentation says nothing.
    Empty,
    Unreadable,
}

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Sets(Runs),
    /// GitHub may or may not honour the pattern.
    MaySet(Runs),
}

/// An event has both twins, which makes the whole workflow invalid.
pub struct BothTwins;

impl Filter {
    /// The filter that an event's settings hold under `key` or `<key>-ignore`.
    pub fn parse(settings: &Yaml, key: &str) -> Result<Option<Filter>, BothTwins> {
        let (list, ignoring) = match (&settings[key], &settings[format!("{key}-ignore").as_str()]) {
            (Yaml::BadValue, Yaml::BadValue) => return Ok(None),
            (list, Yaml::BadValue) => (list, false),
            (Yaml::BadValue, list) => (list, true),
            _ => return Err(BothTwins),
        };
        Ok(Some(match yaml::items(list) {
            [] => Filter::Empty,
            items => Filter::compile(items, ignoring).unwrap_or(Filter::Unreadable),
        }))
    }

    fn compile(items: &[Yaml], ignoring: bool) -> Option<Filter> {
        let (listed, otherwise) = (Runs::from(!ignoring), Runs::from(ignoring));
        let mut rules = Vec::new();
        for item in items {
            let text = yaml::text(item)?;
            let as_number = item.as_f64().map(|number| number.to_string());
            if let Some(number) = as_number.filter(|number| *number != text) {
                // To YAML, an unquoted `3.10` is the number 3.1.
                rules.push((to_regex(&number)?, Rule::MaySet(listed)));
                rules.push((to_regex(&text)?, Rule::MaySet(listed)));
                continue;
            }
            rules.push(match text.strip_prefix('!') {
                // `!` is documented only for the lists that include.
                Some(negated) if ignoring => (to_regex(negated)?, Rule::MaySet(otherwise)),
                Some(negated) => (to_regex(negated)?, Rule::Sets(otherwise)),
                None => (to_regex(&text)?, Rule::Sets(listed)),
            });
        }
        let (patterns, rules): (Vec<_>, _) = rules.into_iter().unzip();
        Some(Filter::Patterns { patterns: RegexSet::new(patterns).ok()?, rules, otherwise })
    }

    /// Whether this branch or path lets the workflow run. A later pattern overrules an earlier one.
    pub fn passes(&self, name: &str) -> Runs {
        match self {
            Filter::Empty => Runs::Maybe,
            Filter::Unreadable => Runs::Unreadable,
            Filter::Patterns { patterns, rules, otherwise } => (patterns.matches(name).iter())
                .fold(*otherwise, |so_far, at| match rules[at] {
                    Rule::MaySet(runs) if runs != so_far => Runs::Maybe,
                    Rule::MaySet(runs) | Rule::Sets(runs) => runs,
                }),
        }
    }
}

/// `None` for a pattern that is not in the language.
fn to_regex(pattern: &str) -> Option<String> {
    let mut regex = String::from("(?s)^");
    let mut chars = pattern.chars().peekable();
    let mut starts_segment = true;
    let mut can_repeat = false;
    while let Some(c) = chars.next() {
        match c {
            '*' if chars.next_if_eq(&'*').is_none() => regex.push_str("[^/]*"),
            // `**/` also stands for no directory at all.
            '*' if starts_segment && chars.next_if_eq(&'/').is_some() => {
                regex.push_str("(?:.*/)?");
                can_repeat = false;
                continue;
            }
            '*' => regex.push_str(".*"),
            '?' | '+' if can_repeat => regex.push(c),
            '?' | '+' => return None,
            '[' => regex.push_str(&class(&mut chars)?),
            '\\' => regex.push_str(&literal(chars.next()?)),
            _ => regex.push_str(&literal(c)),
        }
        starts_segment = c == '/';
        can_repeat = !matches!(c, '*' | '?' | '+');
    }
    Some(regex + "$")
}

/// Reads what follows a `[`. The language has no negated class.
fn class(chars: &mut impl Iterator<Item = char>) -> Option<String> {
    let mut class = String::from("[");
    loop {
        match (chars.next()?, class == "[") {
            (']' | '!' | '^', true) => return None,
            (']', false) => return Some(class + "]"),
            ('-', _) => class.push('-'),
            (c, _) => class.push_str(&literal(c)),
        }
    }
}

fn literal(c: char) -> String {
    regex::escape(c.encode_utf8(&mut [0; 4]))
}
