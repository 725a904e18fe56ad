//! The settings file that `init` proposes, going by the files at the top of a repository.
//!
//! A set-up command must fetch all that the tests need, since proofs run after it with no network.

use std::path::Path;

use crate::text::regex;

#[derive(Debug, Default)]
struct Recipe {
    setup: Option<String>,
    gate: Option<String>,
    junit: Option<&'static str>,
    /// A first build can take longer than the gate's usual deadline.
    compiles: bool,
}

#[derive(Debug)]
pub struct Proposal(Vec<Recipe>);

struct Project<'a>(&'a Path);

impl Proposal {
    pub fn for_project(top: &Path) -> Self {
        let project = Project(top);
        let recipes = [
            project.cargo(),
            project.node(),
            project.python(),
            project.go(),
            project.maven().or_else(|| project.gradle()),
        ];
        let mut proposal = Self(recipes.into_iter().flatten().collect());
        // Beside another tool, a Makefile most often only calls that one.
        if !proposal.has_gate() {
            proposal.0.extend(project.make());
        }
        proposal
    }

    pub fn has_gate(&self) -> bool {
        self.0.iter().any(|recipe| recipe.gate.is_some())
    }

    pub fn file(&self) -> String {
        let all = |pick: fn(&Recipe) -> &Option<String>| {
            let commands: Vec<_> =
                self.0.iter().filter_map(|recipe| pick(recipe).as_deref()).collect();
            (!commands.is_empty()).then(|| commands.join(" && "))
        };
        let line = |key: &str, value: Option<&str>, example: &str| match value {
            Some(value) => format!("{key} = {}", toml::Value::from(value)),
            None => format!("# {key} = \"{example}\""),
        };
        let gates: Vec<_> = self.0.iter().filter(|recipe| recipe.gate.is_some()).collect();
        // A report of some of the tests would hide the failures of the rest.
        let junit = if let [only] = gates[..] { only.junit } else { None };
        let timeout = gates.iter().any(|recipe| recipe.compiles).then_some("20m");
        format!(
            "\
# thirdshift's settings for this repository. Runs read them from the Base branch.

[setup]
# Runs first in each fresh checkout, with network. Proofs run after it with none.
{}

[gate]
# The Pre-review gate: it must pass before anything is committed or pushed.
{}
# With a JUnit report, tests that the Base branch fails too do not block.
{}
{}

[ci]
# Checks that do not count. A required check always does.
# ignore = [\"codecov/*\"]
",
            line("command", all(|recipe| &recipe.setup).as_deref(), "./install-dependencies"),
            line("command", all(|recipe| &recipe.gate).as_deref(), "make test"),
            line("junit", junit, "junit.xml"),
            line("timeout", timeout, "5m"),
        )
    }
}

impl Recipe {
    fn compiled(setup: impl Into<String>, gate: impl Into<String>) -> Self {
        Self { setup: Some(setup.into()), gate: Some(gate.into()), junit: None, compiles: true }
    }
}

impl Project<'_> {
    fn has(&self, file: &str) -> bool {
        self.0.join(file).exists()
    }

    fn read(&self, file: &str) -> Option<String> {
        Some(encoding_rs::UTF_8.decode(&std::fs::read(self.0.join(file)).ok()?).0.into_owned())
    }

    fn cargo(&self) -> Option<Recipe> {
        self.has("Cargo.toml").then(|| Recipe::compiled("cargo fetch", "cargo test --workspace"))
    }

    fn go(&self) -> Option<Recipe> {
        self.has("go.mod").then(|| Recipe::compiled("go mod download", "go test ./..."))
    }

    fn node(&self) -> Option<Recipe> {
        let manifest: serde_json::Value =
            serde_json::from_str(&self.read("package.json")?).unwrap_or_default();
        let manager = manifest["packageManager"].as_str().unwrap_or_default();
        let (tool, setup) = if self.has("pnpm-lock.yaml") || manager.starts_with("pnpm@") {
            ("pnpm", "CI=true pnpm install")
        } else if self.has("yarn.lock") || manager.starts_with("yarn@") {
            ("yarn", "yarn install")
        } else if self.has("package-lock.json") || self.has("npm-shrinkwrap.json") {
            ("npm", "npm ci")
        } else {
            ("npm", "npm install --no-package-lock")
        };
        // `npm init` writes a test script that only fails.
        let script = manifest["scripts"]["test"]
            .as_str()
            .filter(|script| !script.contains("no test specified"));
        // Without CI, some runners watch for changes and never end.
        let gate = script.map(|_| format!("CI=true {tool} test"));
        Some(Recipe { setup: Some(setup.to_owned()), gate, ..Recipe::default() })
    }

    fn python(&self) -> Option<Recipe> {
        let signs = ["pyproject.toml", "setup.py", "requirements.txt", "pytest.ini", "conftest.py"];
        if !signs.iter().any(|file| self.has(file)) {
            return None;
        }
        let project: toml::Table =
            self.read("pyproject.toml").and_then(|text| text.parse().ok()).unwrap_or_default();
        let setup = if self.has("uv.lock") {
            "uv sync --all-extras && uv pip install pytest".to_owned()
        } else {
            self.pip(&project.into())
        };
        let gate = ".venv/bin/python -m pytest --junitxml=.venv/junit.xml".to_owned();
        // Another language's project may keep a few Python tools, and pytest fails with no tests.
        let mentions = |file: &&str| self.read(file).is_some_and(|text| text.contains("pytest"));
        let is_test = |entry: std::fs::DirEntry| {
            regex!(r"^(conftest|test_.*|.*_test)\.py$")
                .is_match(&entry.file_name().to_string_lossy())
        };
        let holds_tests = |folder: &&str| {
            self.0.join(folder).read_dir().is_ok_and(|entries| entries.flatten().any(is_test))
        };
        let is_tested =
            signs.iter().chain(&["setup.cfg", "tox.ini", "requirements-dev.txt"]).any(mentions)
                || [".", "tests", "test"].iter().any(holds_tests);
        Some(Recipe {
            setup: Some(setup),
            gate: is_tested.then_some(gate),
            junit: Some(".venv/junit.xml"),
            compiles: false,
        })
    }

    fn pip(&self, project: &toml::Value) -> String {
        const FOR_TESTS: [&str; 4] = ["test", "tests", "testing", "dev"];
        let named_in = |table: Option<&toml::Value>| {
            FOR_TESTS.into_iter().find(|name| table.is_some_and(|it| it.get(name).is_some()))
        };
        let files = ["requirements.txt", "requirements-dev.txt", "requirements-test.txt"];
        let mut wanted: String =
            files.iter().filter(|file| self.has(file)).map(|file| format!(" -r {file}")).collect();
        if self.has("setup.py")
            || ["project", "build-system"].iter().any(|table| project.get(table).is_some())
        {
            let extra =
                named_in(project.get("project").and_then(|it| it.get("optional-dependencies")));
            wanted += &extra.map_or(" -e .".to_owned(), |extra| format!(" -e '.[{extra}]'"));
        }
        let pip = ".venv/bin/pip install -q";
        match named_in(project.get("dependency-groups")) {
            // Groups came with pip 25.1.
            Some(group) => format!(
                "python3 -m venv .venv && {pip} -U pip && {pip} pytest{wanted} --group {group}"
            ),
            None => format!("python3 -m venv .venv && {pip} pytest{wanted}"),
        }
    }

    fn maven(&self) -> Option<Recipe> {
        let pom = self.read("pom.xml")?;
        // The wrapper cannot keep its download: of ~/.m2, only the repository is writable.
        let mvn = if self.has("mvnw") && which::which("mvn").is_err() { "./mvnw" } else { "mvn" };
        // Maven fetches its test runner only when it runs tests.
        let setup = format!("{mvn} -B -q test -Dmaven.test.failure.ignore");
        let junit = (!pom.contains("<modules>")).then_some("target/surefire-reports");
        Some(Recipe { junit, ..Recipe::compiled(setup, format!("{mvn} -B test")) })
    }

    fn gradle(&self) -> Option<Recipe> {
        let files = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
        // Gradle writes to its cache even offline, and a proof can write only to its checkout.
        let gradle = format!(
            "{} --no-daemon -g .gradle/home",
            if self.has("gradlew") { "./gradlew" } else { "gradle" }
        );
        let setup = format!("({gradle} test --continue || {gradle} testClasses)");
        files
            .iter()
            .any(|file| self.has(file))
            .then(|| Recipe::compiled(setup, format!("{gradle} test")))
    }

    fn make(&self) -> Option<Recipe> {
        let makefile =
            ["GNUmakefile", "makefile", "Makefile"].iter().find_map(|file| self.read(file))?;
        let rules = regex!(r"(?m)^([\w .-]+)::?([^:=]|$)").captures_iter(&makefile);
        let targets: Vec<_> = rules
            .filter_map(|rule| rule.get(1))
            .flat_map(|names| names.as_str().split(' '))
            .collect();
        let target = ["test", "check", "tests"].into_iter().find(|name| targets.contains(name))?;
        Some(Recipe { gate: Some(format!("make {target}")), compiles: true, ..Recipe::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{Layers, Settings, parse};

    fn proposed(files: &[(&str, &str)]) -> Settings {
        let top = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(top.path().join(name), text).unwrap());
        let file = Proposal::for_project(top.path()).file();
        Layers::default().resolve(&parse(file.as_bytes(), "the proposal").unwrap()).unwrap()
    }

    const TESTED: (&str, &str) = ("package.json", "\u{feff}{\"scripts\": {\"test\": \"jest\"}}");

    #[test]
    fn each_kind_of_project_gets_its_own_commands() {
        let extras = "[project.optional-dependencies]\ntest = ['pytest']";
        for (files, setup, gate) in [
            (
                &[("Cargo.toml", ""), ("Makefile", "test:")][..],
                "cargo fetch",
                "cargo test --workspace",
            ),
            (&[TESTED], "npm install --no-package-lock", "npm test"),
            (&[TESTED, ("package-lock.json", "")], "npm ci", "npm test"),
            (&[TESTED, ("pnpm-lock.yaml", "")], "pnpm install", "pnpm test"),
            (&[TESTED, ("yarn.lock", "")], "yarn install", "yarn test"),
            (&[("pyproject.toml", extras)], "-e '.[test]'", "-m pytest"),
            (&[("requirements.txt", ""), ("test_a.py", "")], "-r requirements.txt", "-m pytest"),
            (&[("pyproject.toml", extras), ("uv.lock", "")], "uv sync", "-m pytest"),
            (&[("go.mod", ""), TESTED], " && go mod download", "npm test && go test ./..."),
            (&[("pom.xml", "")], "mvn -B", "mvn -B"),
            (&[("build.gradle.kts", ""), ("gradlew", "")], "./gradlew", "./gradlew"),
            (&[("Makefile", "test := no\r\nlint check: all\r\n")], "", "make check"),
        ] {
            let settings = proposed(files);
            assert!(settings.setup.command.unwrap_or_default().contains(setup), "{files:?}");
            assert!(settings.gate.command.unwrap().contains(gate), "{files:?}");
        }
    }

    #[test]
    fn no_gate_is_made_up() {
        let stub = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
        for files in [
            &[][..],
            &[("package.json", stub)],
            &[("requirements.txt", "")],
            &[("Makefile", "all:")],
        ] {
            assert_eq!(proposed(files).gate.command, None, "{files:?}");
        }
    }

    #[test]
    fn a_report_is_named_only_if_it_covers_the_whole_gate() {
        assert!(proposed(&[("pom.xml", "")]).gate.junit.is_some());
        assert!(proposed(&[("pom.xml", ""), TESTED]).gate.junit.is_none());
    }
}
