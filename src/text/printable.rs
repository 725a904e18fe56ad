//! Characters that show nothing, or that give a terminal orders.

use super::redact;

const JOINER: char = '\u{200D}';
const EMOJI_STYLE: char = '\u{FE0F}';
const KEYCAP: char = '\u{20E3}';

/// England, Scotland and Wales: the only emoji that are spelled with tag characters.
const TAG_FLAGS: [&str; 3] = [
    "🏴\u{E0067}\u{E0062}\u{E0065}\u{E006E}\u{E0067}\u{E007F}",
    "🏴\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}",
    "🏴\u{E0067}\u{E0062}\u{E0077}\u{E006C}\u{E0073}\u{E007F}",
];

/// Text that is safe to print: no escape sequence, control character or secret.
pub fn for_terminal(text: &str) -> String {
    redact(&printable(text))
}

/// Without escape sequences and invisible characters.
pub(super) fn printable(text: &str) -> String {
    // Line by line, so that a sequence that never ends cannot swallow the rest.
    let lines: Vec<_> =
        text.split('\n').map(|line| anstream::adapter::strip_str(line).to_string()).collect();
    without_invisible(&lines.join("\n"))
}

/// Without invisible characters, but for those that shape the emoji or letter before them.
fn without_invisible(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let flag = TAG_FLAGS.iter().find(|flag| rest.starts_with(*flag));
        let (unit, after) = rest.split_at(flag.map_or(c.len_utf8(), |flag| flag.len()));
        if matches!(c, '\u{2028}' | '\u{2029}') {
            kept.push('\n');
        } else if !is_invisible(c) || kept.ends_with(|before| shapes(c, before, after)) {
            kept.push_str(unit);
        }
        rest = after;
    }
    kept
}

/// Control characters and Unicode's default-ignorable code points.
pub(super) fn is_invisible(c: char) -> bool {
    match c {
        '\n' | '\t' => false,
        '\u{AD}' | '\u{34F}' | '\u{61C}' | '\u{3164}' | '\u{FEFF}' | '\u{FFA0}' => true,
        '\u{115F}'..='\u{1160}'
        | '\u{17B4}'..='\u{17B5}'
        | '\u{180B}'..='\u{180F}'
        | '\u{200B}'..='\u{200F}'
        | '\u{202A}'..='\u{202E}'
        | '\u{2060}'..='\u{206F}'
        | '\u{FE00}'..='\u{FE0F}'
        | '\u{FFF0}'..='\u{FFFB}'
        | '\u{1BCA0}'..='\u{1BCA3}'
        | '\u{1D173}'..='\u{1D17A}'
        | '\u{E0000}'..='\u{E0FFF}' => true,
        _ => c.is_control(),
    }
}

/// Whether the invisible `c` is part of real writing here. A run of them never is.
fn shapes(c: char, before: char, after: &str) -> bool {
    let on_a_glyph = !before.is_ascii() && !is_invisible(before);
    match c {
        JOINER => on_a_glyph || before == EMOJI_STYLE,
        EMOJI_STYLE => on_a_glyph || (before.is_ascii() && after.starts_with(KEYCAP)),
        '\u{200C}' | '\u{FE0E}' => on_a_glyph,
        // Mongolian letter forms, then variants of Han characters.
        '\u{180B}'..='\u{180F}' => ('\u{1820}'..='\u{18AA}').contains(&before),
        '\u{FE00}'..='\u{FE02}' | '\u{E0100}'..='\u{E011F}' => {
            on_a_glyph && before >= '\u{3400}' && before.is_alphabetic()
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_no_orders() {
        for (text, shown) in [
            ("\x1b[31mred\x1b[0m\r\n\tnext", "red\n\tnext"),
            ("a\x1b]0;title\x07b\x1b]52;c;eA==\x1b\\c", "abc"),
            ("a\x1b]0;never ends\nnext", "a\nnext"),
            ("a\x08\x00\x7f\u{9b}\u{202E}b\rc", "abc"),
        ] {
            assert_eq!(for_terminal(text), shown);
        }
    }

    #[test]
    fn a_colour_inside_a_token_does_not_save_it() {
        let text = format!("ghp_\x1b[1m{}", "a1".repeat(18));
        assert_eq!(for_terminal(&text), "[redacted]");
    }

    #[test]
    fn emoji_and_real_scripts_are_kept() {
        let family = "👨\u{200D}👩\u{200D}👧 ❤\u{FE0F}\u{200D}🔥 1\u{FE0F}\u{20E3}";
        let scripts = "می\u{200C}خواهم क्\u{200D}ष 葛\u{E0100} e\u{301}";
        for text in [family, scripts, TAG_FLAGS[1]] {
            assert_eq!(without_invisible(text), text);
        }
    }

    #[test]
    fn nothing_rides_on_an_emoji() {
        let text = "🏴\u{E0072}\u{E006D}\u{E007F}😀\u{E0101}\u{FE01}a\u{200D}\u{200B}b";
        assert_eq!(without_invisible(text), "🏴😀ab");
        assert_eq!(without_invisible("é\u{200D}\u{200C}\u{200D}"), "é\u{200D}");
    }
}
