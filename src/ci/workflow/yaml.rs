//! Loads a workflow's YAML within bounds, and reads values as loosely as GitHub does.

use std::collections::HashMap;

use yaml_rust2::parser::Parser;
use yaml_rust2::{Event, Yaml, YamlLoader};

const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 64;

/// The file's one document.
pub fn load(text: &str) -> Option<Yaml> {
    let text = text.trim_start_matches('\u{feff}');
    if !is_modest(text) {
        return None;
    }
    let mut documents = YamlLoader::load_from_str(text).ok()?;
    documents.retain(|document| !document.is_null() && !document.is_badvalue());
    documents.pop().filter(|_| documents.is_empty())
}

/// Whether the text is safe to load. The loader recurses into nesting and copies every anchor and
/// alias, so a few lines could otherwise exhaust the stack or the memory.
fn is_modest(text: &str) -> bool {
    let mut parser = Parser::new_from_str(text);
    let mut anchored = HashMap::new();
    let mut open = Vec::new();
    let mut bytes = 0;
    while bytes <= MAX_BYTES && open.len() <= MAX_DEPTH {
        let Ok((event, _)) = parser.next_token() else {
            break;
        };
        let before = bytes;
        bytes += size_of::<Yaml>();
        let finished = match event {
            Event::StreamEnd => return true,
            Event::Scalar(value, _, anchor, _) => {
                bytes += value.len();
                Some((anchor, before))
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((anchor, before));
                None
            }
            Event::SequenceEnd | Event::MappingEnd => open.pop(),
            Event::Alias(anchor) => {
                bytes += anchored.get(&anchor).unwrap_or(&0);
                None
            }
            _ => None,
        };
        if let Some((anchor @ 1.., start)) = finished {
            anchored.insert(anchor, bytes - start);
            bytes += bytes - start;
        }
    }
    false
}

/// A list's items. A lone value is a list of one, and a missing value an empty list.
pub fn items(value: &Yaml) -> &[Yaml] {
    match value {
        Yaml::Array(items) => items,
        Yaml::Null | Yaml::BadValue => &[],
        one => std::slice::from_ref(one),
    }
}

/// A scalar as text, since `2024` and `true` are names like any other.
pub fn text(value: &Yaml) -> Option<String> {
    match value {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(flag) => Some(flag.to_string()),
        Yaml::Null => Some(String::new()),
        _ => None,
    }
}
