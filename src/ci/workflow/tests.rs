use super::Runs::{Maybe, No, Unreadable, Yes};
use super::*;

fn owned(paths: &[&str]) -> Vec<String> {
    paths.iter().map(|path| path.to_string()).collect()
}

fn push(file: &str, branch: &str) -> Runs {
    let changed = None;
    Workflow::parse(file).runs_on(&Trigger::Push { branch, changed })
}

fn pull_request(file: &str, action: Action, base: &str) -> Runs {
    Workflow::parse(file).runs_on(&Trigger::PullRequest { action, base, changed: None })
}

fn changing(filter: &str, changed: &[String]) -> Runs {
    Workflow::parse(&format!("on:\n  push:\n    {filter}"))
        .runs_on(&Trigger::Push { branch: "main", changed: Some(changed) })
}

#[test]
fn on_is_a_name_a_list_or_a_map() {
    for file in [
        "on: push",
        "on: [fork, push]",
        "on:\n  push:\n  schedule:\n    - cron: '0 0 * * *'",
        "'on': {push: {}}",
        "---\non:\n  push: ~\n---\n",
        "\u{feff}on:\r\n  push:\r\n    branches:\r\n      - main\r\n",
    ] {
        assert_eq!(push(file, "main"), Yes, "{file}");
        assert_eq!(pull_request(file, Action::Opened, "main"), No, "{file}");
    }
}

#[test]
fn pull_request_target_is_an_event_of_its_own() {
    let trigger =
        Trigger::PullRequestTarget { action: Action::Opened, base: "main", changed: None };
    let target = "on: pull_request_target";
    assert_eq!(Workflow::parse(target).runs_on(&trigger), Yes);
    assert_eq!(Workflow::parse("on: pull_request").runs_on(&trigger), No);
    assert_eq!(pull_request(target, Action::Opened, "main"), No);
}

#[test]
fn types_replace_the_default_actions() {
    let actions = [Action::Opened, Action::Synchronize, Action::ReadyForReview];
    for (settings, expected) in [
        ("{}", [Yes, Yes, No]),
        ("{types: [opened, ready_for_review]}", [Yes, No, Yes]),
        ("{types: synchronize}", [No, Yes, No]),
        ("{types: [closed, labeled]}", [No, No, No]),
    ] {
        let file = format!("on:\n  pull_request: {settings}");
        let runs = actions.map(|action| pull_request(&file, action, "main"));
        assert_eq!(runs, expected, "{settings}");
    }
}

#[test]
fn a_pull_request_is_filtered_by_its_base() {
    let file = "on:\n  pull_request:\n    branches: [main]";
    assert_eq!(pull_request(file, Action::Opened, "main"), Yes);
    assert_eq!(pull_request(file, Action::Opened, "next"), No);
    let tags = "on:\n  pull_request:\n    tags: [v1]";
    assert_eq!(pull_request(tags, Action::Opened, "main"), Yes);
}

#[test]
fn branch_filters() {
    for (settings, branch, expected) in [
        ("branches: main", "main", Yes),
        ("branches: ['*']", "thirdshift/issue-1", No),
        ("branches: ['**']", "thirdshift/issue-1", Yes),
        ("branches: ['**', '!wip/**']", "wip/a", No),
        ("branches: ['**', '!wip/**', 'wip/a']", "wip/a", Yes),
        ("branches: ['!wip/**', '**']", "wip/a", Yes),
        ("branches: ['!main']", "next", No),
        ("branches: [2024, 1.5]", "2024", Yes),
        ("branches: [2024, 1.5]", "1.5", Yes),
        ("branches: ['3.10']", "3.10", Yes),
        ("branches: [3.10]", "3.10", Maybe),
        ("branches: [3.10]", "main", No),
        ("branches: []", "main", Maybe),
        ("branches-ignore: ['wip/*']", "wip/a", No),
        ("branches-ignore: ['wip/*']", "main", Yes),
        ("tags: ['**']", "main", No),
        ("tags-ignore: ['**']", "main", No),
        ("tags: []", "main", Maybe),
        ("tags: ['v*'], branches: [main]", "main", Yes),
        ("tags: ['v*'], branches-ignore: [next]", "main", Yes),
        ("branches: [main], paths: ['src/**']", "main", Maybe),
        ("branches: [main], paths: ['src/**']", "next", No),
    ] {
        let file = format!("on:\n  push: {{{settings}}}");
        assert_eq!(push(&file, branch), expected, "{settings} on {branch}");
    }
}

#[test]
fn the_pattern_language() {
    for (pattern, matches, misses) in [
        ("*", "a.rs .env", "src/a.rs"),
        ("*.tsx?", "a.ts a.tsx", "a.tsxx a.tsy"),
        ("**.rs", "a.rs src/ci/a.rs", "a.rsx ars"),
        ("src/*", "src/a", "src/ci/a src x/src/a"),
        ("src/**", "src/a src/ci/.a", "src srcs/a Src/a"),
        ("src/**/*.rs", "src/a.rs src/x/y/a.rs", "srca.rs"),
        ("**/go.mod", "go.mod a/b/go.mod", "cargo.mod"),
        ("**/**/x", "x a/x", "ax"),
        ("**/ui/**", "ui/a web/ui/b/c", "gui/a"),
        ("a**/b", "a/b ax/y/b", "ab"),
        ("v[12].[0-9]+", "v1.0 v2.10", "v3.0 v1. v1x0"),
        ("a[._-]b", "a.b a_b a-b", "axb"),
        (r"c\+\+/\[id\]\*", "c++/[id]*", "cc/i"),
        (r"\!a!", "!a!", "a!"),
        ("*.{c,h}", "a.{c,h}", "a.c"),
        ("(é)|$^", "(é)|$^", "é"),
        ("./src/**", "./src/a", "src/a"),
    ] {
        let filter = format!("paths: ['{pattern}']");
        for (paths, expected) in [(matches, Yes), (misses, No)] {
            for path in paths.split(' ') {
                let runs = changing(&filter, &owned(&[path]));
                assert_eq!(runs, expected, "{pattern} on {path}");
            }
        }
    }
}

#[test]
fn patterns_outside_the_language_are_unreadable() {
    for pattern in ["[a", "[]", "[!a]", "[z-a]", "+a", "*?", "c++", "a\\"] {
        let runs = changing(&format!("paths: ['{pattern}']"), &owned(&["a"]));
        assert_eq!(runs, Unreadable, "{pattern}");
    }
}

#[test]
fn one_passing_path_is_enough() {
    for (filter, changed, expected) in [
        ("paths: ['src/**']", &["a.md", "src/a"][..], Yes),
        ("paths: ['src/**', '!**.md']", &["a", "src/a.md"], No),
        ("paths: ['src/**', '!**.md']", &["src/a.md", "src/a"], Yes),
        ("paths-ignore: ['**.md']", &["a.md", "src/a.md"], No),
        ("paths-ignore: ['**.md']", &["a.md", "src/a"], Yes),
        ("paths-ignore: ['**.md', '!a.md']", &["a.md"], Maybe),
        ("paths-ignore: ['**.md', '!a.md']", &["b.md"], No),
        ("paths-ignore: ['**.md', '!a']", &["a"], Yes),
        ("paths: ['**']", &[], No),
        ("paths-ignore: ['**.md']", &[], No),
        ("branches: [main]", &[], Yes),
    ] {
        let runs = changing(filter, &owned(changed));
        assert_eq!(runs, expected, "{filter} on {changed:?}");
    }
}

#[test]
fn a_match_that_a_truncated_diff_could_lose_is_a_maybe() {
    let diff = |docs: usize, sources: usize| {
        let docs = (0..docs).map(|n| format!("docs/{n}"));
        let sources = (0..sources).map(|n| format!("src/{n}"));
        docs.chain(sources).collect::<Vec<_>>()
    };
    for filter in ["paths: ['src/**']", "paths-ignore: ['docs/**']"] {
        assert_eq!(changing(filter, &diff(299, 500)), Yes);
        assert_eq!(changing(filter, &diff(300, 1)), Maybe);
        assert_eq!(changing(filter, &diff(500, 0)), No);
    }
}

#[test]
fn anchors_are_followed() {
    let file = "on:\n  push:\n    branches: &long [main]\n  pull_request:\n    branches: *long";
    assert_eq!(pull_request(file, Action::Opened, "main"), Yes);
    assert_eq!(pull_request(file, Action::Opened, "next"), No);
}

#[test]
fn what_cannot_be_understood_is_unreadable() {
    for file in [
        "",
        "# on: push",
        "just text",
        "on:",
        "on: [push",
        "on: true",
        "on: push, pull_request",
        "on: [{push: {}}]",
        "on: fork\non: push",
        "on: fork\n---\non: push",
        "on:\n  push: [main]",
        "on:\n  push:\n    branches: [[main]]",
        "on:\n  push:\n    branches:\n      - **",
        "on:\n  push: {branches: [a], branches-ignore: [b]}",
        "on:\n  fork: &a {branches: [a]}\n  push: {<<: *a}",
    ] {
        assert_eq!(push(file, "main"), Unreadable, "{file}");
    }
}

#[test]
fn files_that_would_exhaust_memory_or_stack_are_unreadable() {
    let mut laughs = String::from("on: push\nl0: &l0 ha\n");
    for level in 1..30 {
        let aliases = format!("*l{},", level - 1).repeat(9);
        laughs += &format!("l{level}: &l{level} [{aliases}]\n");
    }
    assert_eq!(push(&laughs, "main"), Unreadable);
    let deep = format!("on: push\njobs:\n{}x", "- ".repeat(50_000));
    assert_eq!(push(&deep, "main"), Unreadable);
}

#[test]
fn the_name_is_optional_text() {
    assert_eq!(Workflow::parse("name: CI\non: push").name(), Some("CI"));
    assert_eq!(Workflow::parse("name: 2024\non: push").name(), Some("2024"));
    assert_eq!(Workflow::parse("name:\non: push").name(), None);
    assert_eq!(Workflow::parse("on: push").name(), None);
}

#[test]
fn only_a_jobs_condition_skips_drafts() {
    let condition = "if: github.event.pull_request.draft == false";
    let job = format!("on: pull_request\njobs:\n  a: {{}}\n  b:\n    {condition}");
    assert!(Workflow::parse(&job).skips_drafts());
    let step = format!("on: pull_request\njobs:\n  a:\n    steps:\n      - {condition}");
    assert!(!Workflow::parse(&step).skips_drafts());
}
