use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const EXIT: &str = "##[error]Process completed with exit code 1.";

fn step(command: &str, output: &str) -> String {
    format!(
        "##[group]Run {command}\n\x1b[36;1m{command}\x1b[0m\nshell: /usr/bin/bash -e {{0}}\n\
         ##[endgroup]\n{output}\n"
    )
}

/// The log of a job whose second step printed `output` and failed.
fn job(output: &str) -> String {
    let log = step("./setup", "ready")
        + &step("./check", &format!("{output}\n{EXIT}"))
        + &format!("Post job cleanup.\n{}", many(40, "tidying WORD"));
    (log.lines().map(|line| format!("2026-01-31T09:00:00.1234567Z {line}\n"))).collect()
}

/// Lines in which `WORD` differs by letters, so that none is a repeat of another.
fn many(count: usize, line: &str) -> String {
    let word = |n: usize| -> String {
        let digits = n.to_string().into_bytes().into_iter();
        digits.map(|digit| char::from(digit - b'0' + b'g')).collect()
    };
    (0..count).map(|n| line.replace("WORD", &word(n)) + "\n").collect()
}

fn read(log: impl AsRef<[u8]>) -> Excerpt {
    excerpt(log.as_ref(), io::sink(), 8000).unwrap()
}

fn cleaned(log: impl Read) -> String {
    let mut copy = Vec::new();
    excerpt(log, &mut copy, 8000).unwrap();
    String::from_utf8(copy).unwrap()
}

#[track_caller]
fn assert_quotes(log: &str, budget: usize, lines: &str) {
    let rendered = read(log).render(budget);
    for line in lines.lines() {
        assert!(rendered.contains(line), "{line:?} is not in:\n{rendered}");
    }
}

#[test]
fn the_clean_copy_is_plain_text() {
    let log = "\u{feff}2026-01-31T09:00:00.1234567Z \x1b[1;31mred\x1b[0m\té ©\r\n\
               2026-01-31T09:00:01.0000000Z\r\n\
               \u{feff}2026-01-31T09:00:02Z \x1b]8;;link\x07text\x1b]8;;\x1b\\\x00\x08\x7f\u{9b}\n\
               10%\r20%\r\r\n\
               open \x1b]0;title\n\
               2026-01-31T09:00:03+01:00 the tool's own time";
    let expected = "red\té ©\n\ntext\n10%\n20%\nopen \n\
                    2026-01-31T09:00:03+01:00 the tool's own time\n";
    assert_eq!(cleaned(log.as_bytes()), expected);
    for at in 0..log.len() {
        let (first, second) = log.as_bytes().split_at(at);
        assert_eq!(cleaned(first.chain(second)), expected, "split at {at}");
    }
}

#[test]
fn a_very_long_line_is_copied_whole_and_quoted_in_part() {
    let line = format!("error: too big {}", "é\x1b[1mx".repeat(60_000));
    let plain = line.replace("\x1b[1m", "");
    assert_eq!(cleaned(line.as_bytes()), plain + "\n");
    let rendered = read(job(&line)).render(8000);
    assert!(rendered.contains("error: too big éx") && rendered.contains(CUT));
    assert!(!rendered.contains('\u{fffd}'));
}

#[test]
fn a_copy_that_cannot_be_written_is_an_error() {
    assert!(excerpt(&b"a line\n"[..], &mut [0; 2][..], 8000).is_err());
}

#[test]
fn gaps_are_marked_with_line_numbers() {
    let rendered = read(job("src/a.c:3:1: error: no\n\n  3 | oops")).render(8000);
    let expected = format!(
        "[lines 1-5 left out]\n##[group]Run ./check\n[lines 7-9 left out]\n\
         src/a.c:3:1: error: no\n\n  3 | oops\n{EXIT}\n[lines 14-54 left out]\n"
    );
    assert_eq!(rendered, expected);
    assert_eq!(read("").render(8000), "");
}

#[test]
fn a_cause_is_found_in_the_middle_of_a_long_step() {
    for cause in [
        "error[E0425]: cannot find value `tax`\n --> src/cart.rs:4:9\n4 |     tax",
        "thread 'totals' panicked at src/cart.rs:9:5:\nthe cart is empty",
        "Traceback (most recent call last):\n  File \"cart.py\", line 2\nKeyError: 'tax'",
        ">       assert total == 3\nE       assert 4 == 3",
        "--- FAIL: TestTotal (0.00s)\n    cart_test.go:12: got 4, want 3",
        "  ● cart › adds tax\n    Expected: 3\n    Received: 4",
        "src/cart.ts(4,9): error TS2304: Cannot find name 'tax'.",
        "/app/cart.js\n  1:1  warning  a\n  2:1  warning  b\n  4:9  error  no tax  no-undef",
        "error: use of deprecated function `tax`",
        "E   DeprecationWarning: tax is going away",
        "cart.py:4:80: E501 line too long (91 > 79 characters)",
        "CartTest > total() FAILED\n    java.lang.AssertionError at CartTest.java:9",
        "cart.c:(.text+0x9): undefined reference to `tax'",
        "#12 3.41 E: Unable to locate package libtax",
        "./build.sh: line 4: taxc: command not found",
    ] {
        let noise = many(300, "working on the item called WORD");
        assert_quotes(&job(&format!("{noise}{cause}\n{noise}")), 2000, cause);
    }
}

#[test]
fn passing_tests_and_echoed_scripts_are_not_errors() {
    let passing = [
        "test WORD::reports an error: bad input ... ok",
        "  ✓ WORD throws TypeError: no",
        "tests/a.py::test_WORD[error: FAILED] PASSED [ 10%]",
        "--- PASS: TestWORD/fatal error (0.00s)",
        "test_WORD (a.B) ... skipped \"error: no ssl\"",
        "   Compiling WORD-error v1.0.0",
    ]
    .map(|line| many(50, line))
    .concat();
    let script = step("echo 'error: in a script'", "");
    let log = script + &job(&format!("{passing}error: the real one\n{passing}"));
    let rendered = read(log).render(8000);
    assert!(rendered.contains("error: the real one"));
    assert!(!rendered.contains("in a script"));
    assert!(rendered.lines().count() < 25, "{rendered}");
}

#[test]
fn the_first_error_and_the_summary_outlast_a_flood() {
    let flood = many(6000, "a.h:1:1: error: unknown type WORD");
    let ends = "a.c:1:1: error: the first\n6001 errors generated.";
    assert_quotes(&job(&ends.replace('\n', &format!("\n{flood}"))), 2000, ends);
}

#[test]
fn a_new_error_stands_out_among_repeats() {
    let repeats: String = (1..500).map(|n| format!("ERROR: retry {n} refused\n")).collect();
    let cause = "ERROR: the schema is out of step";
    assert_quotes(&job(&format!("{repeats}{cause}\n{repeats}")), 1000, cause);
}

#[test]
fn the_failed_step_comes_before_the_others() {
    let other = step("./other", &many(500, "error: harmless WORD"));
    let cause = "the words of a tool that nobody knows";
    assert_quotes(&format!("{other}{}{other}", job(cause)), 600, cause);
}

#[test]
fn an_error_that_an_earlier_step_swallowed_is_shown_if_there_is_room() {
    let cause = "error: the build did not happen";
    assert_quotes(&(step("./build", cause) + &job("no dist")), 2000, cause);
}

#[test]
fn a_scripts_own_group_does_not_start_a_step() {
    let noise = many(200, "working on the item called WORD");
    let output = format!("cannot reach the database\n{noise}##[group]Run tests\n{noise}");
    assert_quotes(&job(&output), 2000, "cannot reach the database\nRun ./check");
}

#[test]
fn a_log_with_no_marks_is_quoted_from_its_end() {
    assert_quotes(&(many(500, "at WORD") + "last words"), 300, "last words");
}

#[test]
fn the_projects_own_frame_is_kept_among_a_librarys() {
    let frames = many(20, "\tat org.junit.jupiter.api.AssertionUtils.WORD(Utils.java:1)");
    let own = "\tat shop.CartTest.total(CartTest.java:9)";
    let output = format!("java.lang.AssertionError: no\n{frames}{own}\n{frames}");
    assert_quotes(&job(&output), 500, own);
}

#[test]
fn a_failed_test_and_its_place_come_before_errors_that_other_tests_log() {
    let logged = many(60, "Error: could not WORD\n  as the test WORD expects");
    let quiet = many(40, "  ✓ WORD");
    let diff = many(15, "    + the field WORD");
    let place = "    at Object.toEqual (cart.test.js:51:9)";
    let output = format!("{logged}{quiet}  ● adds tax\n{diff}{place}\n{quiet}{logged}");
    assert_quotes(&job(&output), 600, &format!("adds tax\n{place}"));
}

#[test]
fn matrix_legs_share_a_signature() {
    for (one, other) in [
        ("--- FAIL: TestA (0.01s)", "--- FAIL: TestA (12.50s)"),
        ("FAIL a\nFAIL b", "FAIL b\nFAIL a"),
        ("error: no /tmp/x8Kq/out", "error: no /tmp/Zp0w/out"),
        ("error: needs node 18.2.0", "error: needs node 20.11.1"),
        ("error: job 9f3c2ab41 at 0x7f10", "error: job 0be77c1d2 at 0x55aa"),
        ("/home/r/src/a.c:3: error: no", r"D:\a\src\a.c:3: error: no"),
        ("thread 'a' (71) panicked at a.rs:1:2", "thread 'a' (902) panicked at a.rs:1:2"),
        ("on linux\nFAIL a\n1 failed in 2s", "on darwin\nFAIL a\n1 failed in 31s"),
        ("gave up after 3s", "gave up after 14s"),
    ] {
        assert_eq!(read(job(one)).signature(), read(job(other)).signature(), "{one}");
    }
}

#[test]
fn different_failures_do_not() {
    for (one, other) in [
        ("FAIL case_1", "FAIL case_2"),
        ("error[E0308]: no", "error[E0425]: no"),
        ("a.c:3: error: no", "a.c:9: error: no"),
        ("/src/a.c:3: error: no", "/src/b.c:3: error: no"),
        ("error: no\n --> a.rs:1:1", "error: no\n --> b.rs:1:1"),
        ("panicked at a.rs:1:2:\nempty", "panicked at a.rs:1:2:\nfull"),
        ("FAIL a", "FAIL a\nFAIL b"),
        ("one thing\nmake: *** [all] Error 1", "another\nmake: *** [all] Error 1"),
        ("one thing\n##[error]It failed", "another\n##[error]It failed"),
    ] {
        assert_ne!(read(job(one)).signature(), read(job(other)).signature(), "{one}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_log_is_rendered_within_both_budgets_and_without_controls(
        parts in prop::collection::vec(prop_oneof![
            prop::collection::vec(any::<u8>(), 0..40),
            "(\n|\r\n|\nerror: |\n##\\[error\\]|\n##\\[group\\]Run a\na\n|é{400})".prop_map(Vec::from),
        ], 0..80),
        first in 0..3000usize,
        second in 0..3000usize,
    ) {
        let rendered = excerpt(&parts.concat()[..], io::sink(), first).unwrap().render(second);
        prop_assert!(rendered.len() <= first.min(second));
        prop_assert!(!rendered.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
    }
}
