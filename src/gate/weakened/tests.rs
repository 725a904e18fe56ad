use std::fs;
use std::process::Command;

use super::*;

type Tree<'a> = &'a [(&'a str, &'a str)];

/// The hits in the diff that git makes between two trees.
fn hits(old: Tree, new: Tree) -> Vec<Hit> {
    let folder = tempfile::tempdir().unwrap();
    let git = |args: &str| {
        let output = Command::new("git")
            .args(args.split(' '))
            .current_dir(&folder)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    git("init -q --template=");
    let [old, new] = [old, new].map(|tree| {
        for (path, content) in tree {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        git("add -A");
        for (path, _) in tree {
            fs::remove_file(folder.path().join(path)).unwrap();
        }
        git("write-tree").trim().to_owned()
    });
    weakened_tests(&git(&format!("-c core.quotePath=false diff --find-renames -U3 {old} {new}")))
}

fn found(old: Tree, new: Tree) -> Vec<String> {
    hits(old, new).into_iter().map(|hit| hit.what).collect()
}

fn edited(path: &str, old: &str, new: &str) -> Vec<String> {
    found(&[(path, old)], &[(path, new)])
}

/// How one language writes a test file. `NAME`, `BODY`, `GOT` and `WANT` are filled in.
struct Sample {
    path: &'static str,
    hidden_path: &'static str,
    file: &'static str,
    test: &'static str,
    skipped: &'static str,
    assertion: &'static str,
    comment: [&'static str; 3],
}

const SLASHES: [&str; 3] = ["// ", "/*\n", "*/\n"];
const SAMPLES: [Sample; 7] = [
    Sample {
        path: "src/cart.rs",
        hidden_path: "src/cart.rs.off",
        file: "pub fn count() {}\n\n#[cfg(test)]\nmod tests {\nBODY}\n",
        test: "    #[test]\n    fn NAME() {\nBODY    }\n\n",
        skipped: "    #[test]\n    #[ignore = \"slow\"]\n    fn NAME() {\nBODY    }\n\n",
        assertion: "        assert_eq!(GOT, WANT);\n",
        comment: SLASHES,
    },
    Sample {
        path: "tests/test_cart.py",
        hidden_path: "tests/cart_checks.py",
        file: "import pytest\n\nBODY",
        test: "def NAME():\nBODY\n\n",
        skipped: "@pytest.mark.xfail(reason='later')\ndef NAME():\nBODY\n\n",
        assertion: "    assert (GOT == WANT)\n",
        comment: ["# ", "'''\n", "'''\n"],
    },
    Sample {
        path: "src/cart.test.ts",
        hidden_path: "src/cart.checks.ts",
        file: "describe('cart', () => {\nBODY});\n",
        test: "  it('NAME', async () => {\nBODY  });\n\n",
        skipped: "  it.only('NAME', async () => {\nBODY  });\n\n",
        assertion: "    expect(GOT).toBe(WANT);\n",
        comment: SLASHES,
    },
    Sample {
        path: "cart_test.go",
        hidden_path: "_cart_test.go",
        file: "package cart\n\nBODY",
        test: "func Test_NAME(t *testing.T) {\nBODY}\n\n",
        skipped: "func Test_NAME(t *testing.T) {\n\tt.Skip(\"later\")\nBODY}\n\n",
        assertion: "\trequire.Equal(t, GOT, WANT)\n",
        comment: SLASHES,
    },
    Sample {
        path: "src/test/java/CartTest.java",
        hidden_path: "src/test/java/CartChecks.java",
        file: "class CartTest {\nBODY}\n",
        test: "  @Test\n  void NAME() {\nBODY  }\n\n",
        skipped: "  @Disabled\n  @Test\n  void NAME() {\nBODY  }\n\n",
        assertion: "    assertEquals(WANT, GOT);\n",
        comment: SLASHES,
    },
    Sample {
        path: "src/test/kotlin/CartTest.kt",
        hidden_path: "src/main/kotlin/CartTest.kt",
        file: "class CartTest {\nBODY}\n",
        test: "  @Test fun `NAME`() {\nBODY  }\n\n",
        skipped: "  @Ignore @Test fun `NAME`() {\nBODY  }\n\n",
        assertion: "    assertThat(GOT).isEqualTo(WANT)\n",
        comment: SLASHES,
    },
    Sample {
        path: "spec/cart_spec.rb",
        hidden_path: "spec/cart.rb",
        file: "describe Cart do\nBODYend\n",
        test: "  it \"NAME\" do\nBODY  end\n\n",
        skipped: "  xit \"NAME\" do\nBODY  end\n\n",
        assertion: "    expect(GOT).to eq(WANT)\n",
        comment: ["# ", "=begin\n", "=end\n"],
    },
];

const COUNT: [(&str, &str); 3] =
    [("count(cart)", "3"), ("count(empty)", "0"), ("count(full)", "99")];

impl Sample {
    fn write(&self, template: &str, name: &str, checks: &[(&str, &str)]) -> String {
        let check =
            |(got, want): &(&str, &str)| self.assertion.replace("GOT", got).replace("WANT", want);
        template
            .replace("NAME", name)
            .replace("BODY", &checks.iter().map(check).collect::<String>())
    }

    fn count(&self) -> String {
        self.write(self.test, "test_count", &COUNT)
    }

    /// A file with `middle` between two other tests.
    fn around(&self, middle: &str) -> String {
        let first =
            self.write(self.test, "test_price", &[("price(apple)", "5"), ("price(pear)", "7")]);
        let last =
            self.write(self.test, "test_owner", &[("owner(shop)", "ann"), ("owner(van)", "bo")]);
        self.file.replace("BODY", &format!("{first}{middle}{last}"))
    }

    /// Checks the hits when `test_count` gives way to `replacement`.
    #[track_caller]
    fn assert_replacing(&self, replacement: &str, expected: &[&str]) {
        let found = edited(self.path, &self.around(&self.count()), &self.around(replacement));
        let found: Vec<_> = found.iter().map(|what| what.replace("Test_", "")).collect();
        assert_eq!(found, expected, "{}:\n{replacement}", self.path);
    }
}

#[test]
fn a_test_that_is_deleted_or_commented_out_is_a_hit() {
    for sample in SAMPLES {
        let [line, open, close] = sample.comment;
        let count = sample.count();
        for replacement in [
            String::new(),
            count.lines().map(|text| format!("{line}{text}\n")).collect(),
            sample.write(sample.test, "test_loads", &[("version()", "3")]),
        ] {
            sample.assert_replacing(&replacement, &["removed test test_count"]);
        }
        // The two ends of this comment fall in different hunks.
        let wrapped = sample.around(&format!("{open}{count}{close}"));
        let found = edited(sample.path, &sample.around(&count), &wrapped);
        assert_eq!(found[0].replace("Test_", ""), "removed test test_count");
    }
}

#[test]
fn a_skip_mark_is_a_hit() {
    for sample in SAMPLES {
        let skipped = sample.write(sample.skipped, "test_count", &COUNT);
        sample.assert_replacing(&skipped, &["added a skip mark"]);
        let returns = sample.test.replace("BODY", "        return\nBODY");
        sample.assert_replacing(
            &sample.write(&returns, "test_count", &COUNT),
            &["added a skip mark"],
        );
    }
}

#[test]
fn an_assertion_that_is_removed_or_cannot_fail_is_a_hit() {
    for sample in SAMPLES {
        let with = |checks: &[(&str, &str)]| sample.write(sample.test, "test_count", checks);
        sample.assert_replacing(&with(&COUNT[..1]), &["removed 2 assertions"]);
        let unrelated = sample.write(sample.test, "test_loads", &[("version()", "1")]);
        sample.assert_replacing(&(with(&COUNT[..2]) + &unrelated), &["removed an assertion"]);
        let last = sample.write("BODY", "", &COUNT[2..]);
        let commented = sample.count().replace(&last, &format!("{}{last}", sample.comment[0]));
        sample.assert_replacing(&commented, &["removed an assertion"]);
        if !sample.path.ends_with(".go") {
            sample.assert_replacing(
                &with(&[COUNT[0], COUNT[1], ("1", "1")]),
                &["removed an assertion"],
            );
        }
    }
}

#[test]
fn renaming_reformatting_and_editing_are_no_hits() {
    for sample in SAMPLES {
        let edit = [("size(cart)", "4"), COUNT[1], COUNT[2]];
        for replacement in [
            sample.write(sample.test, "test_size", &COUNT),
            sample.write(sample.test, "test_count", &edit),
            sample.write(sample.test, "test_count_items", &edit),
            sample.count().replace("(count", "(\n            count").replace('\'', "\""),
            sample.count().replace('\n', "\r\n"),
        ] {
            sample.assert_replacing(&replacement, &[]);
        }
    }
}

#[test]
fn moving_a_test_is_no_hit_even_with_its_skip_mark() {
    for sample in SAMPLES {
        let test = sample.write(sample.skipped, "test_count", &COUNT);
        let before = sample.around(&test);
        let other_path = format!("more/{}", sample.path);
        let alone = sample.file.replace("BODY", &test.replace("test_count", "test_size"));
        let split = [(sample.path, &*sample.around("")), (&other_path, &alone)];
        assert_eq!(hits(&[(sample.path, &before)], &split), []);
        assert_eq!(hits(&split, &[(sample.path, &before)]), []);
        assert_eq!(hits(&[(sample.path, &before)], &[(&other_path, &before)]), []);
        let reordered =
            Sample { file: sample.file.replace("BODY", &format!("BODY{test}")).leak(), ..sample };
        assert_eq!(hits(&[(sample.path, &before)], &[(sample.path, &reordered.around(""))]), []);
    }
}

#[test]
fn a_file_that_is_deleted_or_hidden_from_the_runner_is_a_hit() {
    for sample in SAMPLES {
        let file = sample.around("");
        let path = format!("my \"é\" app/{}", sample.path);
        let what = "deleted the test file".to_owned();
        assert_eq!(hits(&[(&path, &file)], &[]), [Hit { path, what }]);
        let path = sample.path.replace("src/cart.rs", "tests/cart.rs");
        let renamed = found(&[(&path, &file)], &[(sample.hidden_path, &file)]);
        let what = format!(
            "renamed the test file to {}, where the runner may not find it",
            sample.hidden_path
        );
        assert_eq!(renamed, [what]);
    }
    assert_eq!(found(&[("tests/smoke.sh", "./app\n")], &[]), ["deleted the test file"]);
}

#[test]
fn tests_can_be_switched_off_from_outside() {
    for (path, old, new, what) in [
        ("src/a.rs", "#[test]\nfn adds() {}\n", "fn adds() {}\n", "removed test adds"),
        ("src/a.rs", "#[cfg(test)]\nmod tests;\n", "", "removed the test module tests"),
        (
            "src/a.rs",
            "#[cfg(test)]\nmod tests {\n}\n",
            "#[cfg(any())]\nmod tests {\n}\n",
            "added a skip mark",
        ),
        ("test_a.py", "def test_a(): f()\n", "def _test_a(): f()\n", "removed test test_a"),
        (
            "test_a.py",
            "class TestCart:\n",
            "class Cart:\n",
            "renamed TestCart so that the runner skips it",
        ),
        ("a_test.go", "package a\n", "//go:build ignore\npackage a\n", "added a skip mark"),
        ("a.spec.js", "describe('a', f)\n", "describe.skip('a', f)\n", "added a skip mark"),
        (
            "pytest.ini",
            "[pytest]\n",
            "[pytest]\naddopts = --deselect a.py::b\n",
            "added a skip mark",
        ),
    ] {
        assert_eq!(edited(path, old, new), [what], "{new}");
    }
}

#[test]
fn product_code_prose_and_helpers_are_no_hits() {
    for (path, old, new) in [
        ("app.py", "assert ready\ndef test_link(): pass\n", "pytest.skip()\n"),
        ("src/a.rs", "pub fn f() {\n    assert!(ready);\n}\n", "pub fn f() {\n}\n"),
        ("src/a.rs", "\nfn f() {\n    assert!(ready);\n}\n", "\n#[cfg(not(test))]\nfn f() {\n}\n"),
        ("src/a.rs", "", "#[test]\n#[should_panic]\nfn refuses() {}\n"),
        (
            "src/a.rs",
            "impl<T> A<T>\nwhere\n{\n    assert!(ready);\n}\n",
            "impl<T> A<T>\nwhere\n{\n}\n",
        ),
        ("README.md", "assert x\n", "#[ignore]\n"),
        ("test_a.py", "# assert old\nsay('assert x')\n", "say('pytest.skip()')\n"),
        ("a.test.js", "ok = /a/.test('b')\n", "rows.skip(1); model.fit([1])\n"),
    ] {
        assert_eq!(edited(path, old, new), [""; 0], "{new}");
    }
    assert_eq!(hits(&[("tests/util.py", "X = 1\n"), ("tests/data.json", "{}")], &[]), []);
    let test = "#[test]\nfn adds() {}\n";
    let gathered = [("tests/it/cart.rs", test), ("tests/it/main.rs", "mod cart;\n")];
    assert_eq!(hits(&[("tests/cart.rs", test)], &gathered), []);
}
