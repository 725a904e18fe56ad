//! What one line says about a failure, going by the words and shapes that tools have in common.

use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Signal {
    /// `##[group]Run …`, which opens a step.
    Command,
    /// The runner's echo of a step's script and inputs. Its words are not events.
    Echo,
    /// The runner's word that the step failed.
    Exit,
    /// Any other `##[error]`.
    Annotation,
    /// Names a failed test, or a crash.
    Failure,
    /// A diagnostic, an exception or a broken assertion.
    Error,
    /// Says that something failed without saying why: a count, or a build tool's last word.
    Summary,
    /// Has a word that often comes with trouble.
    Hint,
    Warning,
    /// A place in the project's own code, such as a stack frame.
    Location,
    /// A stack frame in somebody else's code, or a tool's stock advice.
    Filler,
    /// Progress, or a test that passed, whatever its name.
    Routine,
    #[default]
    Plain,
}

/// The first pattern that matches decides. `^` also skips indentation and the prefixes that
/// Docker, Compose, CTest and monorepo runners put before a tool's own output.
#[rustfmt::skip]
const PATTERNS: &[(Signal, &str)] = &[
    (Signal::Exit, r"\A##\[error\](Process completed with exit code|The process '.*' failed with exit code)"),
    (Signal::Annotation, r"\A##\[error\]"),

    (Signal::Routine, r"^(ok|PASS(ED)?|SKIP(PED)?|Passed|[Ss]kipp(ed|ing)|\(pass\))[ \t:]|^(✓|✔|√|↓|○)"),
    (Signal::Routine, r"(\.\.\. ?|\) )(ok|ignored|skipped|Passed|Skipped|expected failure)($|[ ,]['\x22\d(])"),
    (Signal::Routine, r"[ \]](PASSED|SKIPPED|XFAIL|STARTED)($| +[\[(]| \S+::)|\.\.\. +Passed "),
    (Signal::Routine, r"^(--- (PASS|SKIP)|=== (RUN|PAUSE|CONT)|\[ +(OK|RUN|SKIPPED) +\]|Start +\d+:|\? +\t)"),
    (Signal::Routine, r"^(\[INFO\] )?(Compiling|Checking|Download(ing|ed)|Installing|Collecting|Fresh|Unpacking|Setting up|Selecting|Preparing to|Requirement already|Using cached|Progress|Receiving|Resolving deltas|copying|creating|adding|inflating:|go: downloading|Get:\d+|Hit:\d+|remote: Co\w+) [^:]*(:[^ ][^:]*)*$"),
    (Signal::Routine, r"^(\[ *\d+(%|/\d+)\] (Building|Built|Linking|Compiling|Generating)|-- (Looking for|Performing Test|Check|Detecting|Installing)|checking .*\.\.\. |Note: including file|##\[(endgroup|debug)\]|> Task \S+( [A-Z]+-[A-Z-]+)?$)"),
    (Signal::Routine, r"Failures: 0, Errors: 0|test result: ok|\bFailed: +0,"),

    (Signal::Filler, r#"^(at|from|File|#|❯) .*(node_modules|site-packages|/lib/python\d|/gems/|/rustc/|\.cargo/registry|\bnode:|\(internal/|<frozen )"#),
    (Signal::Filler, r"^at (\S*/)?(javax?|jdk|sun|junit|kotlinx?|scala|org\.(junit|gradle|apache\.maven|codehaus|testng|springframework)|System|Microsoft|Xunit|NUnit)\.|^\d+: +(0x\w+ - )?<?(core|std|alloc|__rust\w*)::"),
    (Signal::Filler, r"(?i)\[help \d\]$|\[help \d\] http|re-?run (maven|with|using)|> run with --|for more information|a complete log of this run|get more help at|you can resume the build|RUST_BACKTRACE=|not a problem with (pip|npm)"),
    (Signal::Filler, r"^(\[(ERROR|INFO|WARNING)\]|npm (ERR!|error))?[ =*_#+~-]*$"),

    (Signal::Summary, r"\bg?make(\[\d+\])?: \*\*\* \[|ninja: build stopped|\bBUILD FAIL(ED|URE)($| in )|FAILURE: Build|error: (could not compile|aborting due|test (run )?failed)|ELIFECYCLE|^npm (ERR!|error) (code|errno|path|command|workspace|location|Lifecycle)|^(FAIL|exit status \d+)$"),
    (Signal::Summary, r"(?i)(\A|[ (])[1-9]\d* (\w+ )?(failed|failing|failures?|errors?|problems?|offenses?)($|[,.;:)]| [(|=]| (in|out|generated|detected|found)\b)|command failed with exit code"),

    (Signal::Failure, r"(\A|[ \t\[(*])(FAIL|FAILED|FAILURE)($|[ \t:!\]])|^(not ok |✗|✘|✕|✖|×|❌|● |\(fail\)|Failed \S+ \[|rspec \./|ERROR: \w+ \()|\*\*\* ?(Failed|Exception|Timeout)|<<< (ERROR|FAILURE)|\.\.\. ?(ERROR|Failed)$"),
    (Signal::Failure, r"^(\d+\) \S|_{3,} .* _{3,}$|_ \S+ _$|---- .* ----$|\d+ - .* \([A-Z][\w ]+\)$|(Failure|Error):$)|Failure/Error|: Failure$|What went wrong|The following tests"),
    (Signal::Failure, r"panicked at|\bpanic: |(?i:\bfatal( \w+)? error\b|segmentation fault|core dumped|out of memory|no space left)|\bSIG(SEGV|ABRT|BUS|ILL|KILL)\b|\w+Sanitizer: |DATA RACE|terminate called|\bKilled( |$)"),

    (Signal::Warning, r"(?i)^\W*warn(ing)?\b|\bwarning( \w+\d+|\[\w+\])?: |\[warn(ing)?\]|\d +warning  |^npm warn|: note: "),

    (Signal::Error, r"(?i)(\A|[ \t\[(:'])(error|fatal)( ?\[[\w/-]+\]| [a-z]+-?\d+| \(\w+\))? ?(:( |$)|\])|\d +error  |^(error|err!|fatal)[ !]"),
    (Signal::Error, r"\w(Error|Exception|Failure)( \[\w+\])?(:( |$)|$| at | : )|^(E   |E: |Caused by|Traceback \(most|npm (ERR!|error) |ERR_\w+|e: |CMake Error|Unhandled |Uncaught )"),
    (Signal::Error, r"(?i)\bassert(ion)?\b.*\bfailed|undefined (reference|symbol)|unresolved external|command not found|: not found$|is not recognized as|^(would reformat|diff in |diff --git )"),
    (Signal::Warning, r"\wWarning: |(?i:deprecat)"),
    // A linter's finding, which names no severity.
    (Signal::Error, r"^[\w./\\@-]+\.\w+(:\d+(:\d+)?:|:\d+:\d+|\(\d+,\d+\):) +([^i ]|i[^n])|^[A-Z]{1,4}\d{3,4} \S"),

    (Signal::Location, r#"^(at |from |File "|# |--> |❯ |[\w./\\-]+:\d+).*(:\d+|line \d+)|^[\w./\\-]+\.\w+:\d+"#),
    (Signal::Hint, r"(?i)(\A|[ \t\[(:'\x22])(errors?|fail(s|ed|ing|ures?)?|fatal|exception|abort(ed|ing)?|cannot|can't|could ?n[o']t|unable to|not found|no such|denied|refused|forbidden|unauthorized|invalid|missing|(un)?expected|mismatch(ed)?|timed out|timeout|conflicts?|corrupt(ed)?|undefined|unknown|unsupported|unrecognized|incompatible|does not|did not|must be|exceed(s|ed)|violat\w+|vulnerab\w+|out of (date|sync)|crash(ed)?)($|[ \t:,;!\])]|\.( |$))"),
];

const PREFIX: &str =
    r"\A(?:(?:#\d+ )?\d+\.\d+ |\d+: |[\w-]+ +\| |[@\w/.-]+[: ](?:build|test|lint): )?[ \t]*";

static SET: LazyLock<RegexSet> = LazyLock::new(|| {
    let patterns = PATTERNS.iter().map(|(_, pattern)| {
        let classes_kept = pattern.split("[^").map(|part| part.replace('^', PREFIX));
        classes_kept.collect::<Vec<_>>().join("[^")
    });
    RegexSetBuilder::new(patterns)
        .unicode(false)
        .dfa_size_limit(16 << 20)
        .build()
        .expect("valid regexes")
});

impl Signal {
    pub fn of(line: &[u8]) -> Signal {
        (SET.matches(line).iter().next()).map_or(Signal::Plain, |at| PATTERNS[at].0)
    }

    /// Whether the runner marked the line as an error, which makes its step a failed one.
    pub fn fails_step(self) -> bool {
        matches!(self, Signal::Exit | Signal::Annotation)
    }

    /// Whether the line by itself tells one failure from another.
    pub fn is_specific(self) -> bool {
        matches!(self, Signal::Annotation | Signal::Failure | Signal::Error)
    }
}

/// A hash that is equal for lines that differ only in their numbers. Zero counts as a word of its
/// own, since `0 failed` and `2 failed` say different things.
pub fn shape(line: &[u8]) -> u64 {
    let mut hash = 0u64;
    let mut in_number = false;
    for &byte in line {
        let is_digit = byte.is_ascii_digit();
        if !(is_digit && in_number) {
            let byte = if matches!(byte, b'1'..=b'9') { b'1' } else { byte };
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
        in_number = is_digit;
    }
    hash
}
