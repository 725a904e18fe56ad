//! Whether a job's `if` holds a draft pull request against it.
//!
//! The rest of a condition depends on labels, actors and other jobs, so it is not evaluated. What
//! is worked out is the direction in which being a draft moves its value.

use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;

/// GitHub refuses expressions that nest deeper.
const MAX_DEPTH: usize = 50;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"'(?:[^']|'')*'|[A-Za-z0-9_.*-]+|&&|\|\||[=!<>]=|\S").expect("a valid regex")
});

pub fn skips(condition: &str) -> bool {
    let condition = condition.trim().to_lowercase().replace("['draft']", ".draft");
    let expression = (condition.strip_prefix("${{"))
        .and_then(|rest| rest.strip_suffix("}}"))
        .unwrap_or(&condition);
    let mut tokens = (TOKEN.find_iter(expression).map(|token| token.as_str())).peekable();
    // Text around `${{ }}` makes the condition a string, which is always true.
    !expression.contains("${{") && chain(&mut tokens, 0).lowers
}

/// What being a draft can do to the truth of an expression.
#[derive(Clone, Copy, Default)]
struct Effect {
    lowers: bool,
    raises: bool,
    /// The value, if the expression is a literal that equals `true` or `false`.
    literal: Option<bool>,
}

impl Effect {
    fn negated(self) -> Effect {
        Effect {
            lowers: self.raises,
            raises: self.lowers,
            literal: self.literal.map(|value| !value),
        }
    }

    fn joined(self, other: Effect) -> Effect {
        Effect {
            lowers: self.lowers || other.lowers,
            raises: self.raises || other.raises,
            literal: None,
        }
    }

    fn equals(self, other: Effect) -> Effect {
        match (self.literal, other.literal) {
            (_, Some(true)) => self,
            (_, Some(false)) => self.negated(),
            (Some(_), None) => other.equals(self),
            // This includes `draft == 'false'`: a boolean equals no such string.
            (None, None) => Effect::default(),
        }
    }
}

/// Comparisons up to the closing parenthesis. `&&` and `||` both keep each side's direction, so
/// their precedence does not matter.
fn chain<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, depth: usize) -> Effect {
    let mut effect = comparison(tokens, depth);
    while tokens.next().is_some_and(|joiner| joiner != ")") {
        effect = effect.joined(comparison(tokens, depth));
    }
    effect
}

fn comparison<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, depth: usize) -> Effect {
    let mut effect = operand(tokens, depth);
    while let Some(operator) = tokens.next_if(|token| matches!(*token, "==" | "!=")) {
        effect = effect.equals(operand(tokens, depth));
        if operator == "!=" {
            effect = effect.negated();
        }
    }
    effect
}

fn operand<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, depth: usize) -> Effect {
    let mut effect = Effect::default();
    match tokens.next_if(|token| *token != ")") {
        _ if depth > MAX_DEPTH => {}
        Some("!") => return operand(tokens, depth + 1).negated(),
        Some("(") => return chain(tokens, depth + 1),
        Some("github.event.pull_request.draft") => effect.raises = true,
        Some("true" | "1") => effect.literal = Some(true),
        Some("false" | "0" | "null" | "''") => effect.literal = Some(false),
        // A function's result is taken to follow its arguments, as with `fromJSON`.
        Some(_) if tokens.next_if_eq(&"(").is_some() => {
            return effect.joined(chain(tokens, depth + 1));
        }
        _ => {}
    }
    effect
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skips_with(condition: &str) -> bool {
        skips(&condition.replace("DRAFT", "github.event.pull_request.draft"))
    }

    #[test]
    fn conditions_that_hold_a_draft_against_the_job() {
        for condition in [
            "${{ !DRAFT }}",
            "${{ ! DRAFT }}\n",
            "DRAFT == false",
            "DRAFT==False",
            "false == DRAFT",
            "DRAFT != true",
            "!(DRAFT)",
            "!(DRAFT == true)",
            "(DRAFT) == false",
            "!DRAFT == true",
            "!fromJSON(DRAFT)",
            "!github.event.pull_request['draft']",
            "always() && !DRAFT",
            "github.event_name != 'pull_request' ||\n  DRAFT == false",
            "!(github.event_name == 'pull_request' && DRAFT)",
            "!(contains(github.event.pull_request.title, ':)') || DRAFT)",
            "needs['plan'].outputs.count > 0 && (!DRAFT || contains(labels.*.name, 'ci'))",
        ] {
            assert!(skips_with(condition), "{condition}");
        }
    }

    #[test]
    fn conditions_that_do_not() {
        for condition in [
            "",
            "DRAFT",
            "DRAFT == true",
            "DRAFT != false",
            "!!DRAFT",
            "!(DRAFT == false)",
            "!cancelled() && DRAFT",
            "!(github.actor == 'bot') && DRAFT",
            "DRAFT != 'true'",
            "!github.event.release.draft",
            "contains(github.event.comment.body, 'it''s !DRAFT')",
            "${{ !DRAFT }} && ${{ success() }}",
        ] {
            assert!(!skips_with(condition), "{condition}");
        }
    }

    #[test]
    fn endless_nesting_does_not_exhaust_the_stack() {
        assert!(!skips(&"!(".repeat(20_000)));
    }
}
