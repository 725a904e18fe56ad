//! Which tests failed, read from a JUnit report, so that a head can be compared with its base.

use std::collections::{BTreeSet, HashMap, HashSet};

use roxmltree::{Document, Node, ParsingOptions};
use serde::{Deserialize, Serialize};

use crate::text::{one_line, regex};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Ids that are the same in any checkout. Namesakes are numbered: `adds`, `adds #2`.
    pub failed: BTreeSet<String>,
    /// Every test, skipped ones included.
    pub total: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not well-formed XML: {0}")]
    Malformed(#[from] roxmltree::Error),
    #[error("its root element is <{0}>, where a JUnit report has <testsuites> or <testsuite>")]
    NotJunit(String),
}

impl Report {
    /// Adds the report of other tests. A failure whose id is taken is kept apart by a number.
    pub fn merge(&mut self, other: Report) {
        self.total += other.total;
        for id in other.failed {
            let mut free = (1..).map(|n| numbered(&id, n));
            let free = free.find(|id| !self.failed.contains(id));
            self.failed.extend(free);
        }
    }
}

pub fn read(xml: &str) -> Result<Report, Error> {
    // Runners copy a test's output as it is, control characters included, which XML forbids.
    let forbidden = regex!(
        r"[\x00-\x08\x0B\x0C\x0E-\x1F\x{FEFF}\x{FFFE}\x{FFFF}]|&#0*[12]?[0-9];|&#3[01];|&#x0*1?[0-9a-fA-F];"
    );
    let xml = forbidden.replace_all(xml, " ");
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(xml.trim_start(), options)?;
    let root = document.root_element();
    if !is_suite(&root) {
        return Err(Error::NotJunit(root.tag_name().name().into()));
    }
    let mut report = Report::default();
    for suite in root.descendants().filter(is_suite) {
        report.merge(own_tests(suite));
    }
    Ok(report)
}

/// The suite's tests, without those of the suites inside it.
fn own_tests(suite: Node) -> Report {
    let cases = suite.children().filter(|node| is(node, "testcase"));
    let cases: Vec<_> = cases.map(|case| (id(case), case)).collect();
    let mut report = Report::default();
    if is_from_go(suite) {
        // Go has no namesakes: gotestsum lists each attempt at a test as a case of its own.
        let passed = |case: &Node| !failed(case) && !case.children().any(|c| is(&c, "skipped"));
        let passes: HashSet<_> =
            cases.iter().filter(|(_, case)| passed(case)).map(|(id, _)| id).collect();
        let failures = cases.iter().filter(|(id, case)| failed(case) && !passes.contains(id));
        report.failed = failures.map(|(id, _)| id.clone()).collect();
        report.total = cases.iter().map(|(id, _)| id).collect::<HashSet<_>>().len();
    } else {
        let mut namesakes = HashMap::new();
        for (id, case) in &cases {
            let place = namesakes.entry(id).and_modify(|n| *n += 1).or_insert(1);
            report.failed.extend(failed(case).then(|| numbered(id, *place)));
        }
        report.total = cases.len();
    }
    // A suite that could not start carries the error itself.
    if failed(&suite) {
        report.failed.insert(id(suite));
        report.total += 1;
    }
    report
}

fn is(node: &Node, name: &str) -> bool {
    node.tag_name().name() == name
}

fn is_suite(node: &Node) -> bool {
    is(node, "testsuite") || is(node, "testsuites")
}

/// An attempt that a later one made good is a `flakyFailure` or `flakyError`, and does not count.
fn failed(node: &Node) -> bool {
    node.children().any(|child| is(&child, "failure") || is(&child, "error"))
}

fn is_from_go(suite: Node) -> bool {
    suite
        .children()
        .filter(|node| is(node, "properties"))
        .flat_map(|properties| properties.children())
        .any(|property| property.attribute("name") == Some("go.version"))
}

/// The names of the suites, the file, the class and the test, each said once.
fn id(node: Node) -> String {
    let suites = node.ancestors().skip(1).filter(|node| is(node, "testsuite"));
    let mut names: Vec<_> = suites.map(|suite| suite.attribute("name")).collect();
    names.reverse();
    names.extend(["file", "classname", "name"].map(|name| node.attribute(name)));
    let mut names: Vec<_> = names.into_iter().flatten().map(one_line).collect();
    names.retain(|name| !name.is_empty());
    names.dedup();
    // An absolute path names the checkout, which differs between the head and the base.
    let folders = regex!(r#"(^|[ \[(="']|file://)/(?:[^/ \])"']+/){2,}"#);
    folders.replace_all(&names.join(" > "), "$1…/").into_owned()
}

fn numbered(id: &str, place: usize) -> String {
    match place {
        1 => id.to_owned(),
        _ => format!("{id} #{place}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suite(name: &str, cases: &[(&str, &str, &str)]) -> String {
        let case = |(class, name, result): &(&str, &str, &str)| {
            format!(r#"<testcase classname="{class}" name="{name}">{result}</testcase>"#)
        };
        let cases: String = cases.iter().map(case).collect();
        format!(r#"<testsuite name="{name}">{cases}</testsuite>"#)
    }

    fn failures(xml: &str) -> Vec<String> {
        read(xml).unwrap().failed.into_iter().collect()
    }

    #[test]
    fn errors_fail_and_skips_and_flakes_do_not() {
        let cases = [
            ("app.CartTest", "passes", ""),
            ("app.CartTest", "skips", "<skipped/>"),
            ("app.CartTest", "flakes", "<flakyFailure/><flakyError/>"),
            ("app.CartTest", "fails", "<failure/><rerunFailure/>"),
            ("app.CartTest", "throws", "<error/>"),
        ];
        let xml = suite("app.CartTest", &cases);
        assert_eq!(failures(&xml), ["app.CartTest > fails", "app.CartTest > throws"]);
        assert_eq!(read(&xml).unwrap().total, 5);
    }

    #[test]
    fn a_namesake_does_not_hide_a_new_failure() {
        let twins = |first, second| suite("cart", &[("", "adds", first), ("", "adds", second)]);
        assert_eq!(failures(&twins("<failure/>", "")), ["cart > adds"]);
        assert_eq!(failures(&twins("", "<failure/>")), ["cart > adds #2"]);

        let mut merged = read(&twins("<failure/>", "")).unwrap();
        merged.merge(merged.clone());
        assert_eq!((merged.failed.len(), merged.total), (2, 4));
    }

    #[test]
    fn gotestsum_lists_attempts_and_not_namesakes() {
        let cases = [
            ("app", "TestFlaky", "<failure/>"),
            ("app", "TestBad", "<failure/>"),
            ("app", "TestBad", "<failure/>"),
            ("app", "TestFlaky", ""),
        ];
        let go = r#"<properties><property name="go.version"/></properties></testsuite>"#;
        let xml = suite("app", &cases).replace("</testsuite>", go);
        assert_eq!(failures(&xml), ["app > TestBad"]);
        assert_eq!(read(&xml).unwrap().total, 2);
    }

    #[test]
    fn ids_do_not_depend_on_the_checkout() {
        for root in ["/srv/head", "/var/tmp/.x1/base"] {
            let name = format!("test_load[{root}/data/a.json]");
            let xml = suite(&format!("{root}/t.py"), &[("t", &name, "<failure/>")]);
            assert_eq!(failures(&xml), ["…/t.py > t > test_load[…/a.json]"]);
        }
    }

    #[test]
    fn nested_suites_and_raw_output_are_read() {
        let inner = suite("inner", &[("", "t", "<failure>\x1b[31m\0&#27;&#x0;</failure>")]);
        let xml = format!(
            "\u{FEFF}\r\n<?xml version=\"1.0\"?><testsuites><testsuite name=\"outer\">{inner}\
             </testsuite><testsuite name=\"broken\"><error/></testsuite></testsuites>"
        );
        assert_eq!(failures(&xml), ["broken", "outer > inner > t"]);
    }

    #[test]
    fn anything_else_is_an_error_and_not_a_clean_report() {
        assert!(matches!(read(""), Err(Error::Malformed(_))));
        assert!(matches!(read("<testsuite><testcase/>"), Err(Error::Malformed(_))));
        assert!(matches!(read("<coverage/>"), Err(Error::NotJunit(_))));
    }
}
