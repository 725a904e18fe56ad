//! What reaches origin of whatever a session leaves, and in what kind of clone.

use fake_gh::*;

use crate::BRANCH;
use crate::interruptions::main_moves_during_the_session;

scenarios![
    edits_in_a_submodule_keep_the_worktree,
    secrets_big_files_and_litter_stay_behind,
    what_the_agent_commits_does_not_leak_either,
    nor_does_the_merge_that_it_commits,
    nor_does_a_hook_that_adds_everything,
    a_key_that_was_only_moved_is_kept,
    odd_changes_are_committed_as_they_were_meant,
    an_untracked_file_does_not_stop_a_merge,
    nothing_of_a_nested_repository_is_run_or_lost,
    an_agent_that_rewrites_or_leaves_the_branch_loses_nothing,
    a_refusing_hook_keeps_the_work,
    shallow_partial_and_sparse_clones_work;
    with_real_tools:
    sandboxed_hooks_run_and_sandboxed_commits_are_signed,
];

const COMMIT: &str = "git add -A; git commit -qm Work";

/// Every path that any commit of the branch has had, but for the first commit's.
fn ever_pushed(s: &Stage) -> Vec<String> {
    let range = format!("{MAIN}..{BRANCH}");
    let names = s.hub().git(&["log", "-z", "-c", "--format=", "--name-only", &range]);
    let names = names.split('\0').filter(|name| !name.is_empty()).map(str::to_owned);
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

fn is_kept(s: &Stage, file: &str) -> bool {
    s.hub().sessions()[0].folder.join(file).exists()
}

fn secrets_big_files_and_litter_stay_behind(s: &Stage) {
    s.repository_with([], &[(".gitignore", "*.log\n")]).agent(
        "implement",
        "echo 1 > widget.txt; echo A=1 > .env; git add .env; touch id_rsa build.log nohup.out
         dd if=/dev/null of=big.bin bs=1 seek=50000001; exit 1",
    );
    s.run("run 253").failed("").says(".env (it is").says("big.bin (it is over").says("is kept at");
    assert_eq!(ever_pushed(s), ["widget.txt"]);
    assert!(is_kept(s, ".env"));
}

fn what_the_agent_commits_does_not_leak_either(s: &Stage) {
    s.repository([]).agent(
        "implement",
        &format!("touch widget.txt .env id_rsa nohup.out; {COMMIT}; rm id_rsa; {COMMIT}"),
    );
    s.run("run 253").ready().says(".env (it is");
    assert_eq!(ever_pushed(s), ["widget.txt"]);
    assert!(is_kept(s, ".env"));
}

fn nor_does_the_merge_that_it_commits(s: &Stage) {
    s.repository([]).agent("implement", "echo ours > widget.txt; touch .env");
    main_moves_during_the_session(s, &[("widget.txt", "theirs\n"), ("test.env", "A=1")]);
    s.agent("conflict", &format!("echo both > widget.txt; {COMMIT}"));
    s.run("run 253").ready();
    assert_eq!(ever_pushed(s), ["widget.txt"]);
    let main = s.hub().tip(MAIN).unwrap();
    assert!(s.hub().contains(BRANCH, &main));
    assert!(s.hub().file(BRANCH, "test.env").is_some());
}

fn nor_does_a_hook_that_adds_everything(s: &Stage) {
    s.repository([]).write("clone/.git/hooks/pre-commit", "#!/bin/sh\ngit add .\n");
    s.agent("implement", "touch widget.txt .env").run("run 253").ready();
    assert_eq!(ever_pushed(s), ["widget.txt"]);
}

fn a_key_that_was_only_moved_is_kept(s: &Stage) {
    s.repository_with([], &[("a.p12", "one"), ("b.p12", "two")]);
    s.agent("implement", &format!("mkdir keys; mv a.p12 keys; {COMMIT}; mv b.p12 keys"));
    s.run("run 253").ready().never_says("Left out");
    assert_eq!(s.hub().git(&["ls-tree", "--name-only", &format!("{BRANCH}:keys")]), "a.p12\nb.p12");
    assert!(s.hub().git(&["log", "--format=%s", BRANCH]).contains("Work"));
}

fn odd_changes_are_committed_as_they_were_meant(s: &Stage) {
    s.repository_with([], &[("local.conf", "tracked"), ("folder/file", ""), ("file", "")]).agent(
        "implement",
        r#"touch -- -f ':(top)*' 'ü "b"' "$(printf 'new\nline')"
           touch staged; git add staged; rm staged
           git rm -q --cached local.conf; echo local.conf > .gitignore; echo private > local.conf
           mv folder real; ln -s real folder; ln -s /nowhere dangling
           rm file; mkdir file; touch file/inside"#,
    );
    s.run("run 253").ready().never_says("is kept at");
    let files = s.hub().git(&["ls-tree", "-rz", "--name-only", BRANCH]).replace('\0', "|");
    let expected =
        "-f|.gitignore|:(top)*|README.md|dangling|file/inside|folder|new\nline|real/file|ü \"b\"|";
    assert_eq!(files, expected);
}

fn an_untracked_file_does_not_stop_a_merge(s: &Stage) {
    s.repository([]).set("setup.command = 'echo ours > lock.json'");
    main_moves_during_the_session(s, &[("lock.json", "theirs"), (".env", "theirs")]);
    s.agent("implement", "touch widget.txt; echo ours > .env");
    s.run("merge-run 253").merged().says("would overwrite .env, lock.json");
    assert_eq!(s.sh("cat ~/.local/state/thirdshift/runs/*/*/*/253/set-aside/*/.env"), "ours");
}

/// Makes a repository whose own settings name commands, and whose file looks changed.
fn nested(name: &str) -> String {
    format!(
        "git init -q {name}; (cd {name}; echo '* filter=own' > .gitattributes; echo 1 > file; {COMMIT}
         git config filter.own.clean 'cue ran; cat'; git config core.fsmonitor 'cue ran'; echo 2 > file)"
    )
}

fn nothing_of_a_nested_repository_is_run_or_lost(s: &Stage) {
    let modules = "[submodule \"module\"]\npath = module\nurl = ./module\nignore = none\n";
    s.repository_with([], &[(".gitmodules", modules)]);
    s.set("gate.command = 'echo more >> README.md'");
    let link = "git update-index --add module stray";
    s.agent(
        "implement",
        &format!("echo ours > widget.txt; {}; {}; {link}", nested("module"), nested("stray")),
    );
    main_moves_during_the_session(s, &[("widget.txt", "theirs\n")]);
    s.agent("implement", "true").agent("conflict", "echo both > widget.txt");
    s.hub().on(Event::Session("conflict"), |hub| drop(hub.push(MAIN, &[("other.txt", "")])));
    s.write("clone/.git/hooks/pre-merge-commit", "#!/bin/sh\nrm \"$0\"; exit 1\n");
    s.run("run 253").failed("git could not merge");
    s.run("run 253").ready();
    assert_eq!(s.hub().happened(Event::Cue("ran")), 0);
    assert_eq!(ever_pushed(s), ["module", "widget.txt"]);
    assert!(is_kept(s, "stray/file"));
}

fn an_agent_that_rewrites_or_leaves_the_branch_loses_nothing(s: &Stage) {
    let twice = format!("echo 1 > one; {COMMIT}; echo 2 > two; {COMMIT}");
    for script in [
        "echo 1 > one; echo 2 > two; git add .; git commit -q --amend -m Work".to_owned(),
        format!("git switch -q --detach; {twice}"),
        format!("git switch -qc other; {twice}"),
        format!("{twice}; git switch -q --detach HEAD~2"),
        format!("{twice}; git rebase -q --exec false HEAD~2 || true"),
    ] {
        s.apart(&script, |s| {
            s.repository([]).agent("implement", &format!("{script}; exit 1"));
            s.run("run 253").failed("");
            assert_eq!(s.hub().git(&["ls-tree", "--name-only", BRANCH]), "README.md\none\ntwo");
        });
    }
}

fn a_refusing_hook_keeps_the_work(s: &Stage) {
    s.repository([]).agent("implement", "echo 1 > widget.txt").agent("implement", "true");
    for hook in ["pre-commit", "commit-msg", "pre-push"] {
        let path = format!("clone/.git/hooks/{hook}");
        s.write(&path, &format!("#!/bin/sh\necho 'No, says {hook}'; exit 1\n"));
        s.run("run 253").failed(&format!("No, says {hook}")).says("is kept at");
        s.write(&path, "#!/bin/sh\n");
    }
    s.run("run 253").ready();
    assert_eq!(ever_pushed(s), ["widget.txt"]);
}

fn shallow_partial_and_sparse_clones_work(s: &Stage) {
    for options in ["--depth=1", "--filter=blob:none --sparse"] {
        s.apart(options, |s| {
            s.repository_with([], &[("deep/file", "1\n")]).hub().push(MAIN, &[("second", "")]);
            s.sh(&format!("git clone -q {options} \"$(git config remote.origin.url)\" ../thin"));
            s.cd("thin").agent("implement", "mkdir -p deep; touch deep/new widget.txt");
            main_moves_during_the_session(s, &[("deep/file", "2\n")]);
            s.run("merge-run 253").merged();
            let files = s.hub().git(&["ls-tree", "-r", "--name-only", MAIN]);
            assert_eq!(files, "README.md\ndeep/file\ndeep/new\nsecond\nwidget.txt");
        });
    }
}

fn sandboxed_hooks_run_and_sandboxed_commits_are_signed(s: &Stage) {
    s.repository([]).sandboxed().sh(
        "ssh-keygen -q -t ed25519 -N '' -f ~/key
         git config gpg.format ssh; git config user.signingKey ~/key; git config commit.gpgSign true",
    );
    let hooks = ["pre-commit", "commit-msg", "pre-merge-commit", "pre-push"];
    for hook in hooks {
        let script = format!("#!/bin/sh\n[ -n \"$GH_TOKEN\" ] || cue {hook}\n");
        s.write(&format!("clone/.git/hooks/{hook}"), &script);
    }
    main_moves_during_the_session(s, &[("other.txt", "")]);
    s.agent("implement", "touch one; git add .; git commit -qnm Work; touch two");
    s.run("run 253").ready();
    assert!(hooks.iter().all(|hook| s.hub().happened(Event::Cue(hook)) > 0));
    let commits = s.hub().git(&["log", "--format=raw", &format!("{MAIN}..{BRANCH}")]);
    assert_eq!(commits.matches("\ngpgsig ").count(), 3);
}

fn edits_in_a_submodule_keep_the_worktree(s: &Stage) {
    s.repository([]);
    s.sh(
        "git init -q ~/part && cd ~/part && echo 1 > part.txt && git add . && git commit -qm Part",
    );
    s.agent(
        "implement",
        "git -c protocol.file.allow=always submodule -q add ~/part; echo 2 > part/part.txt",
    );
    let kept = s.run("run 253 --json").ready().json()["worktree"].as_str().map(str::to_owned);
    assert_eq!(s.sh(&format!("cat {}/part/part.txt", kept.expect("it is kept"))), "2");
}
