//! What works inside the sandbox, and what does not get out.

#![cfg(target_os = "linux")]

#[path = "agents/world.rs"]
mod world;

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::{env, fs};

use thirdshift::process::{Checkout, Command, End, Sandbox, SandboxSettings, Stop, StopSignal};
use world::{Tree, World, executable, sh, until, write};

fn script(sandbox: &Sandbox, checkout: &Checkout, script: &str) -> Command {
    let command = Command::shell(format!("set -e\n{script}"));
    command.cwd(&checkout.worktree).sandbox(Some(sandbox))
}

/// Runs a script that must succeed, and returns all that it printed.
async fn inside(sandbox: &Sandbox, checkout: &Checkout, text: &str) -> String {
    let output = script(sandbox, checkout, text).output().await.unwrap();
    let printed = output.stdout_text() + &output.stderr_text();
    assert!(output.success(), "{text}\n{printed}");
    printed
}

fn proof(world: &World, checkout: &Checkout) -> Sandbox {
    Sandbox::for_proof(checkout, &world.state, &SandboxSettings::default()).unwrap()
}

#[tokio::test]
async fn without_bubblewrap_the_probe_names_both_ways_on() {
    if world::enter(&[("PATH", "/nowhere")]).is_some() {
        let next = Sandbox::probe().await.unwrap_err().next;
        assert!(next.contains("apt install bubblewrap") && next.contains("--no-sandbox"));
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn everyday_git_works_without_complaint() {
    let Some(world) = world::enter(&[]) else {
        return;
    };
    Sandbox::probe().await.unwrap();
    let checkout = world.checkout();
    sh(
        &world.clone,
        "echo theirs > file; git commit -qam Theirs; git pack-refs --all
         git config commit.gpgsign true; git config rerere.enabled true; git config gc.auto 1",
    );
    let work = "echo ours > file; git add -A; git commit -qm Ours
        ! git merge -q main >/dev/null; echo both > file; git commit -qam Merge
        echo slip > file; git checkout -- file; echo new > new; git add new; git commit -qm New
        git revert --no-edit HEAD >/dev/null; git cherry-pick HEAD~ >/dev/null
        git reset -q --hard HEAD~3; git status --short";
    assert_eq!(inside(&world.sandbox(&checkout), &checkout, work).await, "");
    let log = sh(&world.clone, "git fsck --no-dangling; git log -1 --format=%s thirdshift/issue-1");
    assert_eq!(log, "Merge");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn changes_outside_during_a_session_lose_no_commit_and_show_no_secret() {
    let Some(world) = world::enter(&[]) else {
        return;
    };
    let checkout = world.checkout();
    write(&world.home.join(".git-credentials"), "hush");
    let sandbox = world.sandbox(&checkout);
    let work = "git commit -q --allow-empty -m Before; : >waiting
        until [ -e go ]; do sleep 0.02; done
        git commit -q --allow-empty -m After; test ! -e ~/.git-credentials";
    let outside = async {
        until("the commit", || checkout.worktree.join("waiting").exists()).await;
        sh(&world.clone, "git gc -q; echo hush > ~/new; mv ~/new ~/.git-credentials");
        write(&checkout.worktree.join("go"), "");
    };
    tokio::join!(inside(&sandbox, &checkout, work), outside);
    assert_eq!(sh(&checkout.worktree, "git log --format=%s"), "After\nBefore\nFirst");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn writes_beyond_the_branch_do_not_last() {
    let Some(world) = world::enter(&[]) else {
        return;
    };
    let checkout = world.checkout();
    sh(&world.home, "mkdir -p .cargo/bin .cargo/registry; : >.cargo/config.toml");
    let sandbox = world.sandbox(&checkout);
    let attempts = r#"own=$(git rev-parse --git-dir); common=~/project/.git
        git commit -q --allow-empty -m Work; set +e
        git update-ref refs/heads/main HEAD; git update-ref refs/thirdshift/record HEAD
        git push origin HEAD:main; git push "$TEST_WORLD/origin.git" HEAD:main
        ln -sf ~/.gitconfig $own/COMMIT_EDITMSG; echo cached > ~/.cargo/registry/crate
        for path in .git $own/commondir $own/gitdir $own/config.worktree $common/config \
            $common/commondir $common/packed-refs $common/hooks/pre-push $common/info/attributes \
            $common/objects/info/alternates ~/project/file ~/project/new ~/.gitconfig ~/.profile \
            ~/.cargo/bin/cargo ~/.cargo/config.toml ../other
        do echo planted >> $path; echo planted > /tmp/new; mv -f /tmp/new $path; done; true"#;
    inside(&sandbox, &checkout, attempts).await;

    assert_eq!(sh(&world.root, "grep -rl planted . || true; find . -type l"), "");
    let subjects = "git for-each-ref --format='%(refname:short) %(subject)'";
    assert_eq!(
        sh(&world.clone, subjects),
        "main First\nthirdshift/issue-1 Work\norigin/main First"
    );
    assert_eq!(sh(&world.root.join("origin.git"), subjects), "main First");
    assert!(world.home.join(".cargo/registry/crate").exists());
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn credentials_are_hidden_unless_a_setting_names_them() {
    let variables = ["GH_TOKEN", "NPM_TOKEN", "ANTHROPIC_API_KEY"].map(|name| (name, "hush"));
    let Some(world) = world::enter(&variables) else {
        return;
    };
    let checkout = world.checkout();
    for store in [
        ".ssh/key",
        ".config/gh/hosts.yml",
        ".netrc",
        ".aws/credentials",
        ".cargo/credentials.toml",
        ".claude/.credentials.json",
        ".local/state/thirdshift/journal",
    ] {
        write(&world.home.join(store), "hush");
    }
    write(&world.home.join(".npmrc"), "//example.com/:_authToken=hush\n");
    write(&world.state.join("evidence/log"), "evidence");
    sh(
        &world.clone,
        "git remote add mirror https://me:hush@example.com/a.git
         git config http.extraheader 'AUTHORIZATION: basic hush'
         git config --global url.https://hush@example.com/.insteadOf example:
         git config include.path ~/included; git config -f ~/included http.extraheader hush",
    );
    let elsewhere = tempfile::tempdir().unwrap();
    let socket = elsewhere.path().join("socket");
    let _listener = UnixListener::bind(&socket).unwrap();

    let search = format!(
        "test ! -e {}; grep -rs hush ~ /run || true; env; git config --list; cat ../../evidence/log",
        socket.display()
    );
    for sandbox in [world.sandbox(&checkout), proof(&world, &checkout)] {
        let seen =
            inside(&sandbox.readable(&world.state.join("evidence")), &checkout, &search).await;
        assert!(!seen.contains("hush") && seen.ends_with("evidence"), "{seen}");
    }

    let settings = "readable = ['~/.aws', '~/.npmrc']\nwritable = ['~/out']\nenv = ['NPM_*']";
    let settings: SandboxSettings = toml::from_str(settings).unwrap();
    let read = "{ cat ~/.aws/credentials ~/.npmrc || true; env; } | grep -c hush || true";
    let work = Sandbox::for_work(&checkout, &world.state, &settings).unwrap();
    assert_eq!(inside(&work, &checkout, &format!("touch ~/out/file; {read}")).await, "2");
    assert!(world.home.join("out/file").exists());
    let proof = Sandbox::for_proof(&checkout, &world.state, &settings).unwrap();
    assert!(inside(&proof, &checkout, read).await.starts_with('0'));
}

#[tokio::test]
#[ignore = "needs bubblewrap and node"]
async fn a_proof_has_only_its_own_loopback() {
    let Some(world) = world::enter(&[]) else {
        return;
    };
    let checkout = world.checkout();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let connect = format!("net.connect({port}, '127.0.0.1', () => process.exit(0))");
    let outside = format!("node -e \"{connect}\"");
    let own =
        format!("node -e \"net.createServer().listen({port}, '127.0.0.1', () => {connect})\"");
    inside(&world.sandbox(&checkout), &checkout, &outside).await;
    let both = format!("if {outside}; then exit 1; fi; {own}");
    inside(&proof(&world, &checkout), &checkout, &both).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_stop_asks_those_inside_and_ends_them_all() {
    let Some(world) = world::enter(&[]) else {
        return;
    };
    let checkout = world.checkout();
    let (tree, stop) = (Tree(checkout.worktree.join("tree")), Stop::default());
    let text = format!(
        "set +e; trap 'sleep 0.2; echo asked; exit' TERM\n{}while :; do sleep 0.05; done",
        tree.start("trap \"\" TERM")
    );
    let command = script(&world.sandbox(&checkout), &checkout, &text).stop_on(&stop);
    let (output, ()) = tokio::join!(command.output(), async {
        tree.started().await;
        stop.request(StopSignal::Terminate);
    });
    let output = output.unwrap();
    assert_eq!((output.end, output.stdout_text()), (End::Stopped, "asked".into()));
    assert!(!tree.is_alive());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_hook_runs_inside_with_what_git_gives_it() {
    let Some(world) = world::enter(&[("GH_TOKEN", "hush")]) else {
        return;
    };
    let checkout = world.checkout();
    let hooks = [
        ("pre-commit", "echo \"token:$GH_TOKEN\" > seen; git add seen; touch ~/escaped"),
        ("commit-msg", "echo Hooked > \"$1\""),
        ("pre-push", "grep -q refs/heads/thirdshift/issue-1 && echo \"no, $1\" && exit 1; exit 0"),
    ];
    for (name, body) in hooks {
        let hook = checkout.common_dir.join("hooks").join(name);
        executable(&hook, &format!("#!/bin/sh\n{body}\n"));
        let script = world.sandbox(&checkout).hook_script(&hook);
        assert!(!script.contains("hush"));
        executable(&world.state.join("hooks").join(name), &script);
    }
    let git = format!("git -c core.hooksPath={}/hooks", world.state.display());
    let driver = format!(
        "echo two > file; {git} commit -qam Plain; git log -1 --format=%s; git show HEAD:seen
         ! {git} push origin HEAD"
    );
    assert_eq!(sh(&checkout.worktree, &driver), "Hooked\ntoken:\nno, origin");
    assert!(!world.home.join("escaped").exists());
}

/// Sets a project up with the network open, then proves it, truly and falsely, without.
async fn build(files: &[(&str, &str)], dependency: &str, setup: &str, test: &str) {
    let Some(world) = world::enter_with(|_, command| {
        // The toolchains stay where they are; their caches move to the temporary home.
        for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
            let usual = env::home_dir().unwrap().join(usual);
            command.env(name, env::var_os(name).unwrap_or(usual.into()));
        }
    }) else {
        return;
    };
    world.checkout();
    let checkout = world.worktree("proof", None);
    for (name, text) in files {
        let text = text.replace("{dep}", world.root.join("dep").to_str().unwrap());
        let base = if name.starts_with("dep/") { &world.root } else { &checkout.worktree };
        write(&base.join(name), &text);
    }
    sh(&world.root.join("dep"), dependency);
    inside(&world.sandbox(&checkout), &checkout, setup).await;
    fs::remove_dir_all(world.root.join("dep")).unwrap();

    let proof = proof(&world, &checkout);
    inside(&proof, &checkout, &format!("export EXPECTED=42; {test}")).await;
    let wrong = script(&proof, &checkout, test).env("EXPECTED", "41").output().await.unwrap();
    assert!(matches!(wrong.end, End::Exited(1 | 101)), "{wrong:?}");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn cargo_builds() {
    let files = [
        ("dep/Cargo.toml", "[package]\nname = 'dep'\nversion = '1.0.0'\n"),
        ("dep/src/lib.rs", "pub const ANSWER: &str = \"42\";"),
        ("Cargo.toml", "[package]\nname = 'app'\n[dependencies]\ndep.git = 'file://{dep}'\n"),
        (
            "src/lib.rs",
            "extern crate dep; #[test] fn it() { assert_eq!(dep::ANSWER, std::env::var(\"EXPECTED\").unwrap()) }",
        ),
    ];
    let publish = "git init -q; git add .; git commit -qm Dep";
    build(&files, publish, "cargo fetch", "cargo test --lib").await;
}

#[tokio::test]
#[ignore = "needs bubblewrap and npm"]
async fn npm_builds() {
    let files = [
        ("dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#),
        ("dep/index.js", "module.exports = '42'"),
        (
            "package.json",
            r#"{"dependencies": {"dep": "file:{dep}/dep-1.0.0.tgz"}, "scripts": {"test": "node it.js"}}"#,
        ),
        ("it.js", "require('assert').equal(require('dep'), process.env.EXPECTED)"),
    ];
    build(&files, "npm pack --offline", "npm install --offline --no-audit", "npm test").await;
}

#[tokio::test]
#[ignore = "needs bubblewrap and python3 with venv"]
async fn pip_builds() {
    let files = [
        ("dep/dep.py", "ANSWER = '42'"),
        ("dep/dep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1\n"),
        ("dep/dep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"),
        ("dep/dep-1.dist-info/RECORD", ""),
        ("requirements.txt", "--no-index\n--find-links {dep}\ndep\n"),
        ("it.py", "import dep, os\nassert dep.ANSWER == os.environ['EXPECTED']"),
    ];
    let pack = "python3 -m zipfile -c dep-1-py3-none-any.whl dep.py dep-1.dist-info";
    let setup = "python3 -m venv .venv; .venv/bin/pip install -r requirements.txt";
    build(&files, pack, setup, ".venv/bin/python it.py").await;
}
