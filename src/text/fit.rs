//! Fitting text into the room there is.

use std::borrow::Cow;
use std::time::Duration;

const ELLIPSIS: &str = "…";

/// At most `max_bytes` of the text, an ellipsis included where it was cut.
pub fn clip(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let Some(room) = max_bytes.checked_sub(ELLIPSIS.len()) else {
        return "".into();
    };
    let end = (0..=room).rfind(|&at| text.is_char_boundary(at));
    format!("{}{ELLIPSIS}", &text[..end.unwrap_or(0)]).into()
}

/// The text with each run of white space, line ends included, as one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The text in a code fence that it cannot close.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches(['\r', '\n']))
}

/// `8s`, `2m 05s` or `1h 12m`.
pub fn duration(d: Duration) -> String {
    match d.as_secs() {
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m {:02}s", s / 60, s % 60),
        s => format!("{}h {:02}m", s / 3600, s / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clip_keeps_the_ellipsis_inside_the_limit() {
        assert!(matches!(clip("héllo", 6), Cow::Borrowed("héllo")));
        assert_eq!(clip("héllo!", 6), "hé…");
        assert_eq!(clip("héllo!", 5), "h…");
        assert_eq!(clip("héllo!", 2), "");
    }

    #[test]
    fn a_fence_is_longer_than_any_inside_it() {
        assert_eq!(fenced("a\n"), "```\na\n```");
        assert_eq!(fenced("````\nout"), "`````\n````\nout\n`````");
    }

    #[test]
    fn durations_have_at_most_two_units() {
        let shown = [0, 59, 60, 125, 3600, 4350].map(|s| duration(Duration::from_secs(s)));
        assert_eq!(shown, ["0s", "59s", "1m 00s", "2m 05s", "1h 00m", "1h 12m"]);
    }
}
