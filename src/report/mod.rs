//! What people and programs are told, all fed by the same events.

pub mod comment;
pub mod description;
pub mod notify;
pub mod page;
pub mod status;
pub mod story;
pub mod summary;
pub mod terminal;
pub mod timeline;

/// Names for a sentence: each once, and of many only the first few.
pub fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const MOST: usize = 8;
    let mut seen = std::collections::HashSet::new();
    let names: Vec<&str> = names.into_iter().filter(|name| seen.insert(*name)).collect();
    match names.split_at_checked(MOST) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

/// `1 Repair`, `2 Repairs`.
pub fn counted(count: u32, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
