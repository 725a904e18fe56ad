//! Which settings hold: the user's, then the Base branch's, then the flags.

use fake_gh::*;

use crate::{BRANCH, BREAK};

scenarios![
    the_base_branchs_file_overrides_the_users,
    a_flag_overrides_the_base_branchs_file,
    neither_the_checkout_nor_the_branch_has_a_say,
    the_users_file_follows_xdg_config_home,
    state_is_private_and_follows_xdg_state_home,
    the_setup_command_runs_before_the_agent,
    a_wrong_setting_of_the_users_is_refused_by_name,
    a_wrong_setting_on_the_base_branch_is_refused_by_name,
];

const FILE: &str = ".thirdshift.toml";

/// Runs with Repairs that never help, and counts them.
fn repairs_allowed(s: &Stage) -> usize {
    s.agent("implement", BREAK).agent("ci-fix", "echo again >> attempts.txt");
    s.run("run 253").failed("Repair");
    s.prompts("ci-fix").len()
}

fn the_base_branchs_file_overrides_the_users(s: &Stage) {
    s.repository_with([ci(&["test"])], &[(FILE, "\u{feff}[budget]\r\nrepairs = 1\r\n")]);
    assert_eq!(repairs_allowed(s.set("budget.repairs = 3")), 1);
}

fn a_flag_overrides_the_base_branchs_file(s: &Stage) {
    s.repository_with([ci(&["test"])], &[(FILE, "gate.command = 'false'")]);
    s.run("run 253 --no-gate").ready();
    s.had_sessions(&["implement"]);
}

fn neither_the_checkout_nor_the_branch_has_a_say(s: &Stage) {
    s.repository([ci(&["test"])]).write("clone/.thirdshift.toml", "budget.repairs = 2");
    s.hub().push(MAIN, &[(FILE, "budget.repairs = 1")]);
    s.hub().push(BRANCH, &[(FILE, "budget.repairs = 3")]);
    assert_eq!(repairs_allowed(s), 1);
}

fn the_users_file_follows_xdg_config_home(s: &Stage) {
    s.repository([ci(&["test"])]).set("budget.repairs = 1").sh("mv ~/.config ../config");
    assert_eq!(repairs_allowed(s.env("XDG_CONFIG_HOME", s.path("config"))), 1);
}

fn state_is_private_and_follows_xdg_state_home(s: &Stage) {
    s.repository([]).env("XDG_STATE_HOME", s.path("state"));
    s.run("run 253").ready();
    assert!(s.hub().sessions()[0].folder.starts_with(s.path("state/thirdshift")));
    assert!(s.sh("ls -ld ../state/thirdshift").starts_with("drwx------"));
    assert!(!s.path("home/.local/state/thirdshift").exists());
}

fn the_setup_command_runs_before_the_agent(s: &Stage) {
    let files = [(FILE, "setup.command = 'echo installed > packages'"), (".gitignore", "packages")];
    s.repository_with([ci(&["test"])], &files).agent("implement", "cp packages widget.txt");
    s.run("run 253").ready();
    assert_eq!(s.hub().file(BRANCH, "widget.txt").unwrap(), "installed");
}

fn a_wrong_setting_of_the_users_is_refused_by_name(s: &Stage) {
    s.repository([]).set("gate.comand = 'make'");
    s.run("run 253").refused("comand").says("config.toml");
    s.unset("gate").set("gate.timeout = 'soon'");
    s.run("run 253").refused("timeout").says("config.toml");
    s.had_sessions(&[]);
}

fn a_wrong_setting_on_the_base_branch_is_refused_by_name(s: &Stage) {
    s.repository_with([], &[(FILE, "[ci]\nignored = ['coverage']")]);
    s.run("run 253").refused("ignored").says(FILE);
    s.had_sessions(&[]);
}
