//! Words in a commit message or a title that give GitHub or CI an order.

use std::borrow::Cow;

use regex::Captures;

use super::regex;

/// The message with each order to skip CI turned into a remark: `[skip ci]` becomes `(skip ci)`.
pub fn without_skip_ci(message: &str) -> Cow<'_, str> {
    let order = regex!(
        r"(?ix-u)
          \[ \s* ( (?:skip|no) [\s_-]* (?: ci | actions | github | az\w* | travis (?:[\s_-]*ci)?
                     | appveyor | circle(?:ci)? | cirrus | netlify | vercel | build | tests? )
                 | skip [\s_-] [\w\x20-]{1,24} [\s_-] ci
                 | [\w\x20-]{1,24} [\s_-] skip ) \s* \]
        | \*\*\* (NO_CI) \*\*\*
        | (skip-checks) [\x20\t]* : \s* true"
    );
    order.replace_all(message, "(${1}${2}${3})")
}

/// The message with `Fixes #12` as `Fixes issue #12`, which still links and closes nothing.
pub fn without_closing_keywords(message: &str) -> Cow<'_, str> {
    let closing = regex!(
        r"(?ix)
        (?<keyword> (?: (?-u:\b) | _ ) (?-u: close[sd]? | fix(?:e[sd])? | resolve[sd]? )
                    (?: [\s:*_~] | &nbsp; )* )
        (?<issue> [<(\[]? (?-u: (?: [\w.-]+ / [\w.-]+ )? \\? \# \d | GH-\d )
                | (?: \[ [^\]\n]* \]\( )? <?
                  (?-u: (?: https?:// )? [\w.:-]+ / [\w.-]+ / [\w.-]+ / (?: issues | pull ) / \d ) )"
    );
    // `fixtures/app#1` names a repository; its first letters are no keyword.
    let glued = |found: &Captures| {
        found["keyword"].ends_with(char::is_alphabetic)
            && !found["issue"].starts_with(['#', '(', '[', '<', '\\'])
    };
    if closing.captures_iter(message).all(|found| glued(&found)) {
        return message.into();
    }
    closing.replace_all(message, |found: &Captures| {
        let (keyword, issue) = (&found["keyword"], &found["issue"]);
        if glued(found) {
            found[0].to_owned()
        } else if keyword.ends_with(|c: char| c.is_alphabetic() || c == ':') {
            format!("{keyword} issue {issue}")
        } else {
            format!("{keyword}issue {issue}")
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_skips_ci() {
        let forms = "skip ci,CI Skip,no ci,skip actions,actions skip,skip-ci,ci_skip,skip azp,\
                     azurepipelines skip,skip travis ci,CF-Pages-Skip";
        for form in forms.split(',') {
            let message = format!("Tidy [{form}]");
            assert_eq!(without_skip_ci(&message), format!("Tidy ({form})"));
        }
        assert_eq!(without_skip_ci("***NO_CI*** a"), "(NO_CI) a");
        assert_eq!(without_skip_ci("a\n\n\nSkip-Checks:true\r\n"), "a\n\n\n(Skip-Checks)\r\n");
    }

    #[test]
    fn no_form_closes_an_issue() {
        for (message, defused) in [
            ("Fixes #1, closed: #2", "Fixes issue #1, closed: issue #2"),
            ("RESOLVE acme/app.js#3", "RESOLVE issue acme/app.js#3"),
            ("fix GH-4", "fix issue GH-4"),
            ("fix:#4 fix#5", "fix: issue #4 fix issue #5"),
            ("**Closes**\n#5", "**Closes**\nissue #5"),
            ("_fixed #5_", "_fixed issue #5_"),
            (
                "Closes https://github.com/a/b/issues/6",
                "Closes issue https://github.com/a/b/issues/6",
            ),
            (
                "Closes [it](https://github.com/a/b/pull/6)",
                "Closes issue [it](https://github.com/a/b/pull/6)",
            ),
        ] {
            assert_eq!(without_closing_keywords(message), defused);
            assert_eq!(without_closing_keywords(defused), defused);
        }
    }

    #[test]
    fn an_ordinary_message_is_borrowed() {
        let message = "Fix the [ci] prefix #3, skip ci caches, see fixtures/app#1 and a[skip]";
        assert!(matches!(without_skip_ci(message), Cow::Borrowed(_)));
        assert!(matches!(without_closing_keywords(message), Cow::Borrowed(_)));
    }
}
