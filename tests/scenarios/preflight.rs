//! Clones as people have them, and bad input, which is refused with nothing changed.

use fake_gh::*;

use crate::BRANCH;

scenarios![
    an_https_remote,
    an_https_remote_in_odd_case_with_credentials,
    an_ssh_remote,
    an_scp_remote_with_a_host_alias,
    an_enterprise_host,
    an_upstream_beside_origin,
    a_subfolder_of_a_dirty_checkout,
    a_linked_worktree,
    a_clone_that_is_behind_origin,
    a_shallow_clone,
    an_issue_in_each_of_its_forms,
    a_missing_argument_warns_of_the_shell,
    no_such_issue,
    a_closed_issue,
    a_pull_request_given_to_run,
    another_repository,
    no_such_repository,
    no_such_base,
    not_a_clone,
    no_origin,
    gh_is_missing,
    gh_is_signed_out,
    the_token_is_rejected,
    no_agent,
    no_right_to_push,
    no_git_identity,
];

fn works_with_origin(s: &Stage, url: &str) {
    s.repository([ci(&["test"])]).sh(&format!("git remote set-url origin '{url}'"));
    s.run("merge-run 253").merged();
}

fn an_https_remote(s: &Stage) {
    works_with_origin(s, "https://github.com/acme/widgets");
}

fn an_https_remote_in_odd_case_with_credentials(s: &Stage) {
    works_with_origin(s, "https://operator@GitHub.com/Acme/Widgets.git/");
}

fn an_ssh_remote(s: &Stage) {
    works_with_origin(s, "ssh://git@github.com:22/acme/widgets.git");
}

fn an_scp_remote_with_a_host_alias(s: &Stage) {
    works_with_origin(s, "git@github-work:acme/widgets");
}

fn an_enterprise_host(s: &Stage) {
    s.hub().host = "git.example.com".to_owned();
    works_with_origin(s, "https://git.example.com/acme/widgets.git");
}

fn an_upstream_beside_origin(s: &Stage) {
    s.repository([ci(&["test"])]).sh("git remote add upstream git@github.com:other/widgets.git");
    s.env("GH_REPO", "other/widgets").run("merge-run 253").merged();
}

fn a_subfolder_of_a_dirty_checkout(s: &Stage) {
    s.repository_with([ci(&["test"])], &[("src/lib.txt", "")]);
    s.sh("echo staged > README.md; git add .; echo unstaged > src/lib.txt; echo untracked > notes.txt");
    s.cd("clone/src").run("run 253").ready();
    assert_eq!(s.hub().git(&["diff", "--name-only", MAIN, BRANCH]), "issue-253.txt");
}

fn a_linked_worktree(s: &Stage) {
    s.repository([ci(&["test"])]).sh("git worktree add -q -b side ../side");
    s.cd("side").sh("git commit -q --allow-empty -m 'Not for the Run'");
    s.run("run 253").ready();
    assert_eq!(s.hub().git(&["rev-list", "--count", &format!("{MAIN}..{BRANCH}")]), "1");
}

fn a_clone_that_is_behind_origin(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().push(MAIN, &[("news.txt", "")]);
    s.agent("implement", "test -e news.txt; echo 1 > widget.txt");
    s.run("run 253").ready();
}

fn a_shallow_clone(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().push(MAIN, &[("news.txt", "")]);
    s.sh("git clone -q --depth 1 git@github.com:acme/widgets.git ../shallow");
    s.hub().on(Event::Started("test"), |hub| drop(hub.push(MAIN, &[("more.txt", "")])));
    s.cd("shallow").run("merge-run 253").merged();
}

fn an_issue_in_each_of_its_forms(s: &Stage) {
    s.repository([]);
    for form in
        ["'#N'", "Acme/Widgets#N", "https://github.com/acme/widgets/issues/N#issuecomment-1"]
    {
        let issue = s.hub().file_issue("Add a part", "The part exists.");
        let pull = s.run(&format!("run {}", form.replace('N', &issue.to_string()))).ready().pull();
        assert_eq!(pull.closes(), [issue]);
    }
}

/// Exit 2 with a cause and a mend, before any session or write.
#[track_caller]
fn refuses(s: &Stage, line: &str, cause: &str, mend: &str) {
    let ending = s.run(line).refused(cause).says(mend);
    assert_eq!(ending.stdout, "");
    s.had_sessions(&[]).saw(Op::Claim, 0);
}

fn a_missing_argument_warns_of_the_shell(s: &Stage) {
    refuses(s.repository([]), "run #253", "shell", "'#253'");
}

fn no_such_issue(s: &Stage) {
    refuses(s.repository([]), "run 999", "999", "gh issue list");
    refuses(s, "run twelve", "twelve", "253");
}

fn a_closed_issue(s: &Stage) {
    s.repository([]).hub().issue(ISSUE).closed = true;
    refuses(s, "merge-run 253", "closed", "gh issue reopen 253");
}

fn a_pull_request_given_to_run(s: &Stage) {
    s.repository([]).hub().push("topic", &[("topic.txt", "")]);
    s.hub().open_pull("topic", "");
    refuses(s, "run 254", "pull request", "thirdshift repair 254");
}

fn another_repository(s: &Stage) {
    refuses(s.repository([]), "run other/gadgets#253", "other/gadgets", "clone");
    refuses(s, "run https://git.example.com/acme/widgets/issues/253", "github.com", "clone");
}

fn no_such_repository(s: &Stage) {
    s.repository([]).sh("git remote set-url origin git@github.com:acme/gone.git");
    refuses(s, "run 253", "acme/gone", "gh auth status");
}

fn no_such_base(s: &Stage) {
    refuses(s.repository([]), "run 253 --base nowhere", "nowhere", "--base");
}

fn not_a_clone(s: &Stage) {
    refuses(s.repository([]).cd("home"), "run 253", "not", "clone");
}

fn no_origin(s: &Stage) {
    s.repository([]).sh("git remote rename origin elsewhere");
    refuses(s, "run 253", "origin", "git remote add origin");
}

fn gh_is_missing(s: &Stage) {
    refuses(
        s.repository([]).without("gh"),
        "run 253",
        "gh is not installed",
        "https://cli.github.com",
    );
}

fn gh_is_signed_out(s: &Stage) {
    s.repository([]).env_remove("GH_TOKEN").env_remove("GH_ENTERPRISE_TOKEN");
    refuses(s, "run 253", "not signed in", "gh auth login");
}

fn the_token_is_rejected(s: &Stage) {
    refuses(s.repository([]).env("GH_TOKEN", "expired"), "run 253", "token", "gh auth login");
}

fn no_agent(s: &Stage) {
    refuses(s.repository([]).unset("agent").without("claude"), "run 253", "claude", "npm install");
    refuses(s, "run 253 --agent nobody", "nobody", "codex");
}

fn no_right_to_push(s: &Stage) {
    s.repository([]).hub().people.insert(OPERATOR.to_owned(), Permission::Read);
    refuses(s, "run 253", "push", "write access");
}

fn no_git_identity(s: &Stage) {
    s.repository([]).sh(
        "git config --global --remove-section user; git config --global user.useConfigOnly true",
    );
    refuses(s, "run 253", "git", "git config --global user.name");
}
