//! The lines that name what follows them: headings, bold lines and lines that end in a colon.

use super::lines::{Kind, Line};
use crate::text::{one_line, regex};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Topic {
    Criteria,
    OutOfScope,
    /// Notes, background and the like.
    Aside,
}

/// A line is inside the nearest one above it that has a lower rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Heading(usize),
    /// A section without a heading that only a heading or a known topic ends.
    Section,
    Bold,
    Colon,
    /// A list item, by its depth.
    Item(usize),
    /// A paragraph holds nothing.
    Prose,
}

pub(super) struct Label<'a> {
    pub rank: Rank,
    pub topic: Option<Topic>,
    /// What follows on the same line, as in `Done when: it builds`.
    pub rest: &'a str,
}

pub(super) fn label(line: &Line) -> Option<Label<'_>> {
    let text = line.text.as_str();
    let (topic, rest) = match (topic(text), lead_in(text)) {
        (_, Some((name, rest))) if topic(name).is_some() => (topic(name), rest),
        (topic, _) => (topic, ""),
    };
    let rank = match line.kind {
        Kind::Code | Kind::Rule => return None,
        Kind::Heading(level) => Rank::Heading(level),
        // `Notes` or `Follow-up: is sent` can well be a criterion.
        Kind::Item => match topic? {
            Topic::Aside => return None,
            _ => Rank::Item(line.depth),
        },
        _ if line.depth > 0 && !line.flush && topic.is_none_or(|t| t == Topic::Aside) => {
            return None;
        }
        // The last words of a wrapped sentence.
        Kind::Continuation
            if text.starts_with(char::is_lowercase) && !(text.contains(':') && topic.is_some()) =>
        {
            return None;
        }
        _ if is_bold(text) || topic.is_some() && text.starts_with("**") => Rank::Bold,
        _ if topic.is_some() || ends_in_colon(text) => Rank::Colon,
        _ => return None,
    };
    Some(Label { rank, topic, rest })
}

pub(super) fn ends_in_colon(text: &str) -> bool {
    text.trim_end_matches(['*', '_', ' ']).ends_with([':', '：'])
}

/// `When offline:` carries a list on, where `Rollout:` starts another subject.
pub(super) fn carries_on(text: &str) -> bool {
    regex!(
        r"(?ix-u) ^[*_]* (?: when | if | given | for | on | in | with | without | after | also | and | plus
                           | additionally | optionally | scenario | edge | error ) \b
                | \b (?: must | should | shall ) \b"
    )
    .is_match(text)
}

fn is_bold(text: &str) -> bool {
    regex!(r"^[^\x00-\x7F]* ?(?:\*\*\*?[^*]+\*\*\*?|__[^_]+__) ?:?$").is_match(text)
}

/// Splits `Name: rest` and `**Name** rest`.
fn lead_in(text: &str) -> Option<(&str, &str)> {
    let found = regex!(r"^(\*\*[^*]+\*\* ?[:：]?|[^:：]+[:：][*_]*) ?(.*)$").captures(text)?;
    let (_, [name, rest]) = found.extract();
    // A remark in brackets belongs to the name.
    Some((name, if regex!(r"^\([^)]*\):?$").is_match(rest) { "" } else { rest }))
}

fn topic(name: &str) -> Option<Topic> {
    let criteria = regex!(
        r"(?x-u) ^ (?: (?: the | our | my | here\ are | proposed | suggested | additional | updated
                         | functional | non | technical | user | key | minimum | final ) \  )*
        (?: ac+ept\w*\ (?: crit\w* | tests? | checks | checklist | conditions | requirements )
          | acceptance | acs? | dod | definition\ of\ (?: done | success ) | conditions\ of\ satisfaction
          | (?: (?: success | completion | exit | done ) \  )? criteri(?:a|on|as)
          | (?: (?: this | it | we ) (?: \ (?: issue | task | ticket | story ) )? \ (?: is | s | are | re | will\ be ) \  )?
            (?: considered\  )? (?: done | complete ) \ (?: when | means | if ) | what\ done\ looks\ like )
        (?: \ (?: checklist | are | are\ as\ follows | acs? | dod | v?\d+ | (?: for | and | definition | acceptance ) (?: \ \w+ ){1,4} ) )? $"
    );
    let out_of_scope = regex!(
        r"(?x-u) ^ (?: explicitly\  | what\ i?s\  )?
        (?: out\ of\ scope | not\ in\ scope | outside\ (?: the\ | of\ )? scope | non\ ?goals? | not\ included
          | won\ t\ do ) (?: \ (?: for | and | non ) (?: \ \w+ ){1,4} )? $"
    );
    let aside = regex!(
        r"(?x-u) ^ (?: (?: additional | technical | implementation | other | further | open | dev\w* | design ) \  )?
        (?: notes | context | background | references? | related (?: \ \w+ )? | see\ also | questions
          | information | info | hints | ideas | screenshots? | blocked\ by | depends\ on | environment
          | future\ work | follow\ ups? | nice\ to\ haves?
          | motivation | alternatives (?: \ considered )? | steps\ to\ reproduce | proposed\ solution ) $"
    );
    // Without remarks in brackets, emoji, numbering and punctuation.
    let name = name.to_lowercase();
    let words = regex!(r"\([^)]*\)|^:[a-z_]+:").replace_all(&name, " ");
    let words = words.replace(|c: char| !c.is_alphanumeric(), " ");
    let words = one_line(words.trim_start_matches(|c: char| !c.is_alphabetic()));
    [(criteria, Topic::Criteria), (out_of_scope, Topic::OutOfScope), (aside, Topic::Aside)]
        .into_iter()
        .find_map(|(names, topic)| names.is_match(&words).then_some(topic))
}
