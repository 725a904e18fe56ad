//! The tests, assertions and skip marks that one side of a diff shows.

use std::collections::BTreeSet;
use std::ops::Range;

use super::code::{self, Code};
use super::diff::{File, Line};
use super::language::{Language, Standing, standing};
use crate::text::regex;

pub(super) type Words = BTreeSet<String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub file: usize,
    pub hunk: usize,
}

pub(super) struct Test {
    pub place: Place,
    /// Empty where the diff's context ends before it.
    pub name: String,
    pub body: Words,
    pub standing: Standing,
}

/// An assertion or a skip mark.
pub(super) struct Statement {
    pub place: Place,
    /// Without what a formatter may change.
    pub text: String,
    pub words: Words,
    /// The test that it belongs to, where the diff shows its declaration.
    pub test: Option<usize>,
}

#[derive(Default)]
pub(super) struct Inventory {
    pub tests: Vec<Test>,
    pub assertions: Vec<Statement>,
    pub marks: Vec<Statement>,
}

impl Inventory {
    pub fn before(files: &[File]) -> Inventory {
        let mut inventory = Inventory::default();
        for (at, file) in files.iter().enumerate() {
            let sides: Vec<_> = file.hunks.iter().map(|hunk| &*hunk.old).collect();
            inventory.add_file(at, file, &file.old_path, &sides);
        }
        inventory
    }

    pub fn after(files: &[File]) -> Inventory {
        let mut inventory = Inventory::default();
        for (at, file) in files.iter().enumerate() {
            let sides: Vec<_> = file.hunks.iter().map(|hunk| &*hunk.new).collect();
            inventory.add_file(at, file, &file.new_path, &sides);
        }
        inventory
    }

    fn add_file(&mut self, at: usize, file: &File, path: &str, sides: &[&[Line]]) {
        let Some(language) = Language::of(path) else {
            return;
        };
        let is_test_file = standing(path) > Standing::NoTest;
        // Rust's tests are found by their attribute, in any file.
        let standing = match language {
            Language::Rust => Standing::Test,
            Language::Settings => Standing::NoTest,
            _ if is_test_file => standing(path),
            _ => return,
        };
        for (hunk, code) in code::read(sides, language).iter().enumerate() {
            let place = Place { file: at, hunk };
            let tests = self.add_tests(code, language, place, standing);
            let statement = |start: usize, text: &str| Statement {
                place,
                text: text.replace(|c: char| c.is_whitespace() || "'\"`,()".contains(c), ""),
                words: words(text),
                test: tests
                    .iter()
                    .rfind(|(block, _)| block.contains(&start))
                    .map(|(_, test)| *test),
            };
            let is_test_code = |found: &Statement, start: usize| {
                is_test_file
                    || found.test.is_some()
                    || !in_rust_product(file.hunks[hunk].above, &code.text[..code.line(start).end])
            };
            for (range, _) in language.assertion().into_iter().flat_map(|it| code.find(it)) {
                let found = statement(range.start, code.statement(range.start));
                if is_test_code(&found, range.start) && !cannot_fail(code.statement(range.start)) {
                    self.assertions.push(found);
                }
            }
            let marks = code.find(language.skip_mark()).map(|(range, _)| range);
            let returns = tests.iter().filter_map(|(block, _)| early_return(code, block));
            let marks = marks.chain(returns).map(|range| statement(range.start, &code.text[range]));
            self.marks.extend(marks);
        }
    }

    /// Returns each test's extent in `code`, and its index.
    fn add_tests(
        &mut self,
        code: &Code,
        language: Language,
        place: Place,
        standing: Standing,
    ) -> Vec<(Range<usize>, usize)> {
        let mut added = Vec::new();
        for (declaration, found) in language.test().into_iter().flat_map(|it| code.find(it)) {
            let block = code.block(&declaration);
            let name = found.iter().skip(1).flatten().next();
            self.tests.push(Test {
                place,
                name: name.map_or("", |name| name.as_str()).replace('\\', ""),
                body: words(&code.text[declaration.end..block.end]),
                standing,
            });
            added.push((block, self.tests.len() - 1));
        }
        added
    }
}

/// Whether the last top-level item that starts in or above `code` is surely no test.
fn in_rust_product(above: &str, code: &str) -> bool {
    let item = code.lines().rfind(|line| line.starts_with(char::is_alphabetic));
    let product = regex!(
        r"^(?:pub[^ ]* (?:[^m]|m[^o])|impl|where|trait |const |unsafe |struct |enum |use |fn main\()"
    );
    // A private function counts only if its attribute is out of sight.
    product.is_match(item.unwrap_or(above))
        || item.is_some_and(|item| item.contains("fn ") && !code.starts_with(item))
}

/// A `return` as a test's first statement.
fn early_return(code: &Code, block: &Range<usize>) -> Option<Range<usize>> {
    let first = regex!(r"\A[^{:]*?(?:\{|:| do|def test_[^\n]*)[ \t]*\n[ \t\n]*(return);?[ \t]*\n");
    let found = first.captures(&code.text[block.clone()])?.get(1)?;
    Some(block.start + found.start()..block.start + found.end())
}

/// `assert True`, `expect(1).toBe(1)` and their like, which stand in for nothing.
fn cannot_fail(assertion: &str) -> bool {
    let constant = regex!(
        r#"(?x-u) ^ [\w.]* !? [\s(]+ (?: (?i: true ) | \d+ ) (?: [\s(),.=+!] | (?i: true ) | \d | to\w* | be\w* | eq | is\w* )* (?: "[\w\ .]*" \)? )? $
        | \ or\ True\b | \|\|\ true\b"#
    );
    constant.is_match(assertion)
}

/// The words that tell one test from another.
pub(super) fn words(code: &str) -> Words {
    let common = regex!(
        r"(?x-u) ^ (?: (?i: (?:prop_)? assert\w* | expect | require | test\w{0,3} | it | should ) | to[A-Z]\w* | to | eq
          | self | let | const | var | val | async | await | function | func | fn | def | do | end | if | t | T
          | new | throws | Exception | Errorf? | Fatalf? ) $"
    );
    code.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty() && !common.is_match(word))
        .map(str::to_owned)
        .collect()
}
