//! Both gates on small real projects, whose `double` is wrong. The first fix is false.

use std::env;

use fake_gh::*;

use crate::completion::finds;

scenarios![; with_real_tools: cargo, pytest, npm, submodules];

struct Project {
    files: Files<'static>,
    /// The source file, which has `x + 1` for `x * 2`.
    source: &'static str,
    new_test: (&'static str, &'static str),
    setup: &'static str,
    /// The old tests, which pass all along.
    gate: &'static str,
    proof: &'static str,
}

fn mend(s: &Stage, project: Project) {
    let Project { files, source, new_test: (test_file, test), setup, gate, proof } = project;
    s.repository_with([ci(&["test"])], files).sandboxed();
    s.patience.set(std::time::Duration::from_secs(300));
    // The toolchains stay where they are; their caches are in the stage's home.
    let rustup = env::home_dir().unwrap().join(".rustup");
    s.env("RUSTUP_HOME", env::var_os("RUSTUP_HOME").unwrap_or(rustup.into()));
    s.env("PATH", format!("{}:{}", s.path("tools").display(), env::var("PATH").unwrap()));
    s.set(&format!("setup.command = '{setup}'\ngate.command = '{gate}'"));
    s.hub().issue(ISSUE).kind = Some("Bug");

    let add_test = format!("mkdir -p tests; cat > {test_file} <<'END'\n{test}\nEND");
    s.agent("implement", &format!("sed -i 's/x + 1/x * x + 1 \\/ x/' {source}; {add_test}"));
    s.agent(
        "criteria-fix",
        &format!("git checkout -q HEAD~ {source}; sed -i 's/x + 1/x * 2/' {source}"),
    );
    s.agent("validate", &finds(&[("behavioral", proof, &[test_file])]));
    let document = s.run("merge-run 253 --json").merged().json();

    s.had_sessions(&["implement", "criteria-fix"]);
    assert!(s.prompts("criteria-fix")[0].contains("doubles_three"));
    assert_eq!(document["gate"]["verified"], true);
    let reason = &document["validation"]["criteria"][0]["reason"];
    assert_eq!(reason, "the proof passes on the head and fails on the base");
    let merged = s.hub().git(&["diff", "--name-only", &format!("{MAIN}~"), MAIN]);
    assert_eq!(merged, format!("{source}\n{test_file}"));
}

fn cargo(s: &Stage) {
    const LIB: &str = "pub fn double(x: u32) -> u32 { x + 1 }
        #[test] fn doubles_one() { assert!(double(1) > 1) }";
    let project = Project {
        files: &[
            ("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'"),
            (".gitignore", "/target"),
            ("src/lib.rs", LIB),
        ],
        source: "src/lib.rs",
        new_test: (
            "tests/three.rs",
            "#[test] fn doubles_three() { assert_eq!(app::double(3), 6) }",
        ),
        setup: "cargo fetch",
        gate: "cargo test --lib",
        proof: "cargo test --test three",
    };
    mend(s, project);
}

fn pytest(s: &Stage) {
    let project = Project {
        files: &[
            ("app.py", "def double(x): return x + 1"),
            ("tests/test_one.py", "import app\ndef test_doubles_one(): assert app.double(1) == 2"),
        ],
        source: "app.py",
        new_test: (
            "tests/test_three.py",
            "import app\ndef test_doubles_three(): assert app.double(3) == 6",
        ),
        setup: "/usr/bin/python3 -m venv --without-pip --system-site-packages .venv",
        gate: ".venv/bin/python -m pytest tests/test_one.py --junitxml=report.xml",
        proof: ".venv/bin/python -m pytest tests/test_three.py",
    };
    s.set("gate.junit = 'report.xml'");
    mend(s, project);
}

fn npm(s: &Stage) {
    let project = Project {
        files: &[
            (
                "package.json",
                r#"{"dependencies": {"is": "file:is"}, "scripts": {"test": "node --test"}}"#,
            ),
            ("is/package.json", r#"{"name": "is", "version": "1.0.0"}"#),
            ("is/index.js", "module.exports = require('assert').equal"),
            ("app.js", "exports.double = (x) => x + 1"),
            ("tests/one.test.js", "require('is')(require('../app').double(1), 2)"),
        ],
        source: "app.js",
        new_test: (
            "tests/three.test.js",
            "require('is')(require('../app').double(3), 6, 'doubles_three')",
        ),
        setup: "npm install --offline --no-audit --no-update-notifier",
        gate: "npm test --offline --no-update-notifier -- tests/one.test.js",
        proof: "npm test -- tests/three.test.js",
    };
    mend(s, project);
}

/// The command is that of `docs/gates.md`. `--init` would write to git's configuration.
fn submodules(s: &Stage) {
    s.repository([ci(&["test"])]).sandboxed();
    s.sh("git config --global protocol.file.allow always
          git init -q ~/lib; cd ~/lib; touch lib.txt; git add .; git commit -qm Lib");
    s.sh("git submodule -q add ~/lib lib; git commit -qm Lib; git submodule -q deinit lib");
    let (clone, commit) = (s.path("clone"), s.sh("git rev-parse HEAD"));
    s.hub().git(&["fetch", "-q", clone.to_str().unwrap(), MAIN]);
    s.hub().set_ref(&format!("refs/heads/{MAIN}"), Some(&commit));
    s.set("setup.command = 'git -c submodule.active=. submodule update --recursive'");
    s.set("gate.command = 'cat lib/lib.txt'");
    s.agent("validate", &finds(&[("behavioral", "cat lib/lib.txt issue-253.txt", &[])]));
    assert_eq!(s.run("merge-run 253 --json").merged().json()["gate"]["verified"], true);
}
