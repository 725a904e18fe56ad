//! How each language spells a test, an assertion and a skip mark, and where its runners look.

use regex::Regex;

use crate::text::regex;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    Rust,
    Python,
    JavaScript,
    Go,
    /// Java, Kotlin and Groovy.
    Jvm,
    Ruby,
    /// Known only by the word `assert` and by the names of its files.
    Other,
    /// A runner's settings, which can leave tests out.
    Settings,
}

/// How surely a runner finds a file by its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    NoTest,
    /// In a test folder or named much like a test: a helper, or a test for some runners.
    AmongTests,
    Test,
}

impl Language {
    pub fn of(path: &str) -> Option<Language> {
        let settings = regex!(
            r"(?x) (?:^|/) (?: pyproject\.toml | pytest\.ini | setup\.cfg | tox\.ini | package\.json | Cargo\.toml
              | pom\.xml | build\.gradle(?:\.kts)? | (?:jest|vitest)\.config\.[a-z]+ | Makefile ) $"
        );
        Some(match path.rsplit('.').next()? {
            _ if settings.is_match(path) => Self::Settings,
            "rs" => Self::Rust,
            "py" => Self::Python,
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Self::JavaScript,
            "go" => Self::Go,
            "java" | "kt" | "groovy" => Self::Jvm,
            "rb" => Self::Ruby,
            "c" | "cc" | "cpp" | "cs" | "php" | "swift" | "scala" | "dart" | "exs" | "lua"
            | "sh" | "bats" | "feature" => Self::Other,
            _ => return None,
        })
    }

    pub fn line_comment(self) -> &'static str {
        match self {
            Self::Python | Self::Ruby | Self::Settings => "#",
            _ => "//",
        }
    }

    /// What people put around many lines to switch them off.
    pub fn block_comments(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Python => &[("\"\"\"", "\"\"\""), ("'''", "'''")],
            Self::Ruby => &[("=begin", "=end")],
            Self::Settings => &[],
            _ => &[("/*", "*/")],
        }
    }

    pub fn quotes(self) -> &'static [char] {
        match self {
            Self::Rust | Self::Jvm => &['"'],
            Self::JavaScript | Self::Go => &['"', '\'', '`'],
            Self::Settings => &[],
            _ => &['"', '\''],
        }
    }

    /// A test's declaration. The first group that matches is its name.
    pub fn test(self) -> Option<&'static Regex> {
        Some(match self {
            Self::Rust => regex!(
                r"(?x) \#\[ (?-u: (?:\w+::)* (?: \w*test | test_case | quickcheck ) \b )
                  (?: [^{]*? (?-u:\b) fn \x20+ ([^\x20(<]+) )?"
            ),
            Self::Python => regex!(r"(?-u:\b)def +(test[^ (]*)"),
            Self::JavaScript => regex!(
                r#"(?mx) (?: ^ | [\x20\t{;] ) (?-u: (?: [xf]?it | x?test | specify | Deno\.test | t\.test )
                    (?: \. (?: skip | only | todo | concurrent | failing | fails | fixme | serial | each | for | skipIf | runIf ) )* )
                  (?: \( (?: [^()] | \( [^()]* \) )* \) | `[^`]*` )?
                  \( (?-u:\s)* (?: '((?:[^'\\\n]|\\.)*)' | "((?:[^"\\\n]|\\.)*)" | `([^`]*)` )"#
            ),
            Self::Go => regex!(
                r#"(?m)^func (?:\([^)]*\) )?((?:Test|Fuzz|Example)(?:[^a-z(][^(]*)?)\(|t\.Run\("([^"]*)""#
            ),
            Self::Jvm => regex!(
                r"(?x) @ (?-u: (?:\w+\.)* (?: Test | ParameterizedTest | RepeatedTest | TestFactory ) \b )
                  (?: [^;]*? (?-u:\b) (?: void | fun | def ) \x20+ (?: `([^`]+)` | ([^\x20(]+) ) )?"
            ),
            Self::Ruby => regex!(
                r#"(?mx) ^ [\x20\t]* (?: def \x20+ (test_[^\x20(\n]*)
                  | (?: [xf]?(?:it|specify|scenario|example) | test ) [\x20(]+ (?: '([^'\n]*)' | "([^"\n]*)" ) )"#
            ),
            Self::Other | Self::Settings => return None,
        })
    }

    /// Where an assertion starts.
    pub fn assertion(self) -> Option<&'static Regex> {
        Some(match self {
            Self::Rust => regex!(
                r"(?-u)\b(?:(?:prop_)?assert\w*!|assert\w*\(|expect!|unwrap_err\(|expect_err\()"
            ),
            Self::Python => regex!(
                r"(?-u)\b(?:assert\b|_?assert\w*\(|pytest\.(?:raises|warns|fail)\(|self\.fail\()"
            ),
            Self::JavaScript => regex!(
                r"(?x-u) \b (?: (?: expect\w* (?:\.soft)? | assert\w* (?:\.\w+)* ) \( | should[.(]
                  | s?t\. (?: is | not | true | false | ok | equal | deepEqual | same | throws\w* ) \( )"
            ),
            Self::Go => regex!(
                r"(?-u)\b(?:(?:t|tb)\.(?:Errorf?|Fatalf?|Fail|FailNow)|(?:assert|require)\w*(?:\.\w+)?|Expect)\("
            ),
            Self::Jvm => {
                regex!(r"(?-u)\b(?:(?:assert\w*|verify\w*|fail) ?[({<]|assert |should[A-Z]\w*)")
            }
            Self::Ruby => regex!(
                r"(?-u)\b(?:assert|refute|must_|wont_)\w*|\bexpect ?[({]|\bis_expected\b|\.should(?:_not)?\b"
            ),
            Self::Other => regex!(
                r"(?-u:\b(?:XCT)?(?i:assert)[\w.]*|\b(?:EXPECT_\w+|expect|REQUIRE|CHECK)) ?\("
            ),
            Self::Settings => return None,
        })
    }

    /// What keeps a test, or all the others, from running or from failing.
    pub fn skip_mark(self) -> &'static Regex {
        match self {
            Self::Rust => regex!(
                r"\#!?\[(?:ignore|should_panic|cfg_attr\([^\]]*ignore|cfg\((?:any\(\)|false|FALSE|not\(test\)\)\][ \n]*mod test|all\(test, *any\(\)))"
            ),
            Self::Python => regex!(
                r"(?x-u) \b (?: (?: mark | pytest ) \. (?: skip | skipif | xfail | importorskip )
                    | unittest\. (?: skip\w* | expectedFailure ) | skipTest | raise\ (?:\w+\.)? SkipTest
                    | __test__\ *=\ *False | collect_ignore\w* ) \b (?: \(True )?
                | @ (?: skip | skipIf | skipUnless | expectedFailure ) \b"
            ),
            Self::JavaScript => regex!(
                r"(?x-u) \b (?: (?: it | test | describe | suite | context | this | t | ctx ) (?:\.\w+)?
                      \. (?: skip | only | todo | failing | fails | fixme | skipIf | runIf ) \b
                    | (?: xit | xtest | xdescribe | xcontext | fit | fdescribe ) (?: \.each | \( \s* ['\x22`] ) )
                | \{ \ * (?: skip | only | todo ) : \ * (?: true | ['\x22] )"
            ),
            Self::Go => {
                regex!(r"(?-u)\b(?:t|tb|b|f|T\(\))\.Skip(?:f|Now)?\(|//go:build [\w !&|()]+")
            }
            Self::Jvm => regex!(
                r"(?-u)@(?:\w+\.)*(?:Ignore|Disabled\w*|Enabled(?:If|On|For)\w*)\b|\bassume(?:True|False|That)\(|@Test\(enabled *= *false"
            ),
            Self::Ruby => regex!(
                r#"(?mx-u) ^ [\ \t]* (?: (?: skip | pending | omit ) (?: $ | \( | \ +['"] | \ +(?:if|unless)\b )
                    | (?: [xf] (?: it | specify | scenario | example | describe | context ) ) [\ (] )
                | ,\ * (?: (?: skip | pending | focus ) :\ * (?: true | ['"] ) | : (?: skip | pending | focus ) \ do )"#
            ),
            Self::Other => regex!(
                r#"(?-u)\b(?:GTEST_SKIP|DISABLED_\w+|XCTSkip|markTestSkipped|Skip *= *")|\[Ignore\b"#
            ),
            Self::Settings => regex!(
                r"(?x-u) --deselect [\w\ =/.:-]* | --ignore[=\ ][\w/.-]*test[\w/.-]* | testPathIgnorePatterns | passWithNoTests
                | skipTests(?:>true|\b\ |$) | testFailureIgnore>true | ignoreFailures\ *=\ *true | \b(?:auto)?tests?\ *=\ *false"
            ),
        }
    }
}

pub(super) fn standing(path: &str) -> Standing {
    let named = regex!(
        r"(?x) (?:^|/) (?: test[^/]*\.py | test_[^/]*\.rb | [^/_.][^/]*_test\.go | tests/[^/]+(?:/main)?\.rs | __tests__/.*
                         | Test[^/]*\.(?:java|kt) ) $
        | [_.-] (?: test | spec | cy ) \. (?: [cm]?[jt]sx? | py | rb | c | cc | cpp | dart | exs | lua | sh ) $
        | (?: Tests? | TestCase | IT | Spec ) \. (?: java | kt | groovy | scala | cs | php | swift ) $
        | \. (?: bats | feature ) $"
    );
    let among = regex!(
        r"(?:^|/)(?:(?i-u:tests?|specs?|e2e)|[a-z]+Test|[^/]*[._-][Tt]ests?)/|(?:^|[/_])tests?(?:_[^/]*)?\.[a-z]+$|conftest\.py$"
    );
    let shelved = regex!(
        r"(?:^|/)(?:\.[^/.]+|_?(?:disabled|skip|skipped|ignored|archive|attic|broken|quarantine)(?:[_-]tests)?|testdata|node_modules)/"
    );
    match Language::of(path) {
        None | Some(Language::Settings) => Standing::NoTest,
        Some(Language::Jvm) if path.contains("src/main/") => Standing::NoTest,
        Some(_) if named.is_match(path) && !shelved.is_match(path) => Standing::Test,
        Some(_) if named.is_match(path) || among.is_match(path) => Standing::AmongTests,
        Some(_) => Standing::NoTest,
    }
}
