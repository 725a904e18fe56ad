//! The weakened-test guard: did a Repair get to green by asking less of the tests?
//!
//! It lists what each side of the diff shows, and pairs the two lists, surest likeness first. A test
//! or an assertion left over on the old side is a hit, as is a skip mark left over on the new.

mod code;
mod diff;
mod inventory;
mod language;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::diff::File;
use self::inventory::{Inventory, Statement, Test, Words, words};
use self::language::{Language, Standing, standing};
use crate::text::regex;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hit {
    /// The file's path before the Repair.
    pub path: String,
    pub what: String,
}

/// Whether a test runner would take the file for a test.
pub fn is_test(path: &str) -> bool {
    standing(path) == Standing::Test
}

/// Whether the file is a test, or lies among them.
pub fn is_among_tests(path: &str) -> bool {
    standing(path) >= Standing::AmongTests
}

/// `diff` is git's, with renames found, the prefixes `a/` and `b/`, and three lines of context.
pub fn weakened_tests(diff: &str) -> Vec<Hit> {
    let files = diff::files(diff);
    let (old, new) = (Inventory::before(&files), Inventory::after(&files));
    let successors = pair_tests(&old.tests, &new.tests);
    let lost_assertions = lost_assertions(&old, &new, &successors);
    let new_marks = new_marks(&old, &new, &successors);

    let mut hits = Vec::new();
    for (at, file) in files.iter().enumerate() {
        let count = |found: &[&Statement]| found.iter().filter(|it| it.place.file == at).count();
        let (kept, lost): (Vec<_>, Vec<_>) = old
            .tests
            .iter()
            .zip(&successors)
            .filter(|(test, _)| test.place.file == at)
            .partition(|(_, successor)| successor.is_some());
        let assertions = count(&lost_assertions);
        let mut found = Vec::new();
        if file.deleted
            && kept.is_empty()
            && (!lost.is_empty() || assertions > 0 || is_opaque_test(file))
        {
            found.push("deleted the test file".into());
        } else if is_hidden_by_rename(file, !lost.is_empty(), &files) {
            found.push(format!(
                "renamed the test file to {}, where the runner may not find it",
                file.new_path
            ));
        } else {
            found.extend(lost.iter().map(|(test, _)| match test.name.as_str() {
                "" => "removed a test".into(),
                name => format!("removed test {name}"),
            }));
            found.extend(detached_groups(file, &files));
            found.extend(counted("removed", assertions, "an assertion", "assertions"));
            found.extend(counted("added", count(&new_marks), "a skip mark", "skip marks"));
        }
        hits.extend(found.into_iter().map(|what| Hit { path: file.old_path.clone(), what }));
    }
    hits
}

fn counted(verb: &str, count: usize, one: &str, many: &str) -> Option<String> {
    match count {
        0 => None,
        1 => Some(format!("{verb} {one}")),
        _ => Some(format!("{verb} {count} {many}")),
    }
}

type Likeness<'a, T> = &'a dyn Fn(&T, &T) -> bool;

/// For each of `these`, the index of its partner among `those`. Each likeness in turn gets what the
/// ones before it left over.
fn pair<T>(these: &[T], those: &[T], likenesses: &[Likeness<T>]) -> Vec<Option<usize>> {
    let mut partners = vec![None; these.len()];
    let mut free: Vec<_> = (0..those.len()).collect();
    for alike in likenesses {
        for (this, partner) in these.iter().zip(&mut partners) {
            if partner.is_none() {
                let found = free.iter().position(|&that| alike(this, &those[that]));
                *partner = found.map(|at| free.remove(at));
            }
        }
    }
    partners
}

fn unpaired<'a>(these: &[&'a Statement], partners: Vec<Option<usize>>) -> Vec<&'a Statement> {
    let paired = these.iter().zip(partners);
    paired.filter_map(|(this, partner)| partner.is_none().then_some(*this)).collect()
}

/// Whether `new` holds at least `percent` of the words of `old`.
fn keeps(old: &Words, new: &Words, percent: usize) -> bool {
    old.intersection(new).count() * 100 >= old.len() * percent
        && (!old.is_empty() || new.is_empty())
}

fn pair_tests(old: &[Test], new: &[Test]) -> Vec<Option<usize>> {
    let runs = |old: &Test, new: &Test| new.standing >= old.standing;
    let name = |test: &Test| {
        let spaced = regex!("([a-z])([A-Z])|_").replace_all(&test.name, "$1 $2");
        words(&spaced.to_lowercase())
    };
    pair(
        old,
        new,
        &[
            &|old, new| {
                old.name == new.name && old.place.file == new.place.file && old.body == new.body
            },
            &|old, new| old.name == new.name && old.place.file == new.place.file && runs(old, new),
            &|old, new| runs(old, new) && old.name == new.name && keeps(&old.body, &new.body, 30),
            &|old, new| runs(old, new) && old.body == new.body,
            &|old, new| runs(old, new) && keeps(&old.body, &new.body, 70),
            &|old, new| {
                runs(old, new)
                    && keeps(&old.body, &new.body, 40)
                    && keeps(&name(old), &name(new), 60)
            },
        ],
    )
}

fn in_fresh_test(new: &Statement, successors: &[Option<usize>]) -> bool {
    new.test.is_some() && !successors.contains(&new.test)
}

/// Those of a removed test are left out, since the test is a hit already.
fn lost_assertions<'a>(
    old: &'a Inventory,
    new: &'a Inventory,
    successors: &[Option<usize>],
) -> Vec<&'a Statement> {
    let successor = |old: &Statement| old.test.and_then(|test| successors[test]);
    let before = old.assertions.iter().filter(|it| it.test.is_none() || successor(it).is_some());
    let before: Vec<_> = before.collect();
    let after: Vec<_> = new.assertions.iter().collect();
    let partners = pair(
        &before,
        &after,
        &[
            &|old, new| {
                old.text == new.text && successor(old) == new.test && old.place == new.place
            },
            &|old, new| old.text == new.text,
            &|old, new| new.test.is_some() && successor(old) == new.test,
            &|old, new| old.place == new.place && !in_fresh_test(new, successors),
            &|old, new| keeps(&old.words, &new.words, 60),
        ],
    );
    unpaired(&before, partners)
}

fn new_marks<'a>(
    old: &'a Inventory,
    new: &'a Inventory,
    successors: &[Option<usize>],
) -> Vec<&'a Statement> {
    let before: Vec<_> = old.marks.iter().collect();
    // On a new test, `should_panic` is the assertion.
    let asserts =
        |mark: &Statement| mark.text.contains("should_panic") && in_fresh_test(mark, successors);
    let after: Vec<_> = new.marks.iter().filter(|mark| !asserts(mark)).collect();
    let same = |new: &Statement, old: &Statement| {
        new.text == old.text && old.test.map(|test| successors[test]) == new.test.map(Some)
    };
    let partners = pair(
        &after,
        &before,
        &[&|new, old| same(new, old) && new.place == old.place, &|new, old| same(new, old)],
    );
    unpaired(&after, partners)
}

/// A test file whose tests are written in a way that is not known here.
fn is_opaque_test(file: &File) -> bool {
    let least = match Language::of(&file.old_path) {
        Some(Language::Other) => Standing::AmongTests,
        _ => Standing::Test,
    };
    standing(&file.old_path) >= least && !file.hunks.is_empty()
}

fn is_hidden_by_rename(file: &File, lost_tests: bool, files: &[File]) -> bool {
    let (before, after) = (standing(&file.old_path), standing(&file.new_path));
    let language = Language::of(&file.new_path);
    if language == Some(Language::Rust) {
        let stem = file.new_path.trim_end_matches(".rs").trim_end_matches("/mod");
        let name = stem.rsplit('/').next().unwrap_or_default();
        return after < before && before == Standing::Test && !declares_module(files, name);
    }
    // A helper may leave the test folder, but not lose its extension.
    after < before && (before == Standing::Test || language.is_none() || lost_tests)
}

fn declares_module(files: &[File], name: &str) -> bool {
    let declaration = regex!(r"^[ \t]*(?:\#\[[^\]]*\] *)?(?:pub[^ ]* )?mod ([^ ;]+)");
    let mut lines = files.iter().flat_map(|file| &file.hunks).flat_map(|hunk| &hunk.new);
    lines.any(|line| declaration.captures(line.text).is_some_and(|found| &found[1] == name))
}

/// Tests that are all still there, but in a Rust module that is no longer declared or in a Python
/// class that is no longer named as pytest wants.
fn detached_groups(file: &File, files: &[File]) -> Vec<String> {
    let changed = |side: for<'h> fn(&'h diff::Hunk<'h>) -> &'h [diff::Line<'h>]| {
        file.hunks.iter().flat_map(side).filter(|line| line.changed).map(|line| line.text)
    };
    let is_gone = |name: &str| {
        let moved = |file: &&File| file.deleted || file.old_path != file.new_path;
        files.iter().filter(moved).any(|file| file.old_path.contains(name))
    };
    let module = regex!(r"^[ \t]*(?:\#\[cfg\(test\)\] *)?mod ([a-z0-9_]*tests?);");
    let modules = changed(|hunk| &hunk.old)
        .filter_map(|line| module.captures(line))
        .filter(|found| !declares_module(files, &found[1]) && !is_gone(&found[1]))
        .map(|found| format!("removed the test module {}", &found[1]));
    let is_renamed = |subject: &str| {
        changed(|hunk| &hunk.new).filter_map(|line| line.strip_prefix("class ")).any(|class| {
            class.contains(subject) && !class.starts_with("Test") && !class.contains('(')
        })
    };
    let class = regex!(r"^class Test([A-Za-z0-9_]+):");
    let classes = changed(|hunk| &hunk.old)
        .filter_map(|line| class.captures(line))
        .filter(|found| is_renamed(&found[1]))
        .map(|found| format!("renamed Test{} so that the runner skips it", &found[1]));
    modules.chain(classes).collect()
}
