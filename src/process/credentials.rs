//! Keeps GitHub's credentials out of a command's environment, and its `git push` from arriving.

use std::path::{Path, PathBuf};
use std::{env, fs};

use regex::Regex;

use crate::text::regex;

const TOKENS: &[&str] = &[
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
];
/// Ways to ask something else for a credential, and `git -c` settings, which may hold one.
const HELPERS: &[&str] = &[
    "SSH_AUTH_SOCK",
    "SSH_ASKPASS",
    "GIT_ASKPASS",
    "VSCODE_GIT_IPC_HANDLE",
    "GIT_CONFIG_PARAMETERS",
];
/// git has no helper for this scheme, and names it in its error.
const NOWHERE: &str = "url.only-thirdshift-pushes://";
/// Paths are left alone, so that a project's tests can push to repositories of their own.
const NETWORK_PREFIXES: &[&str] = &["https://", "http://", "ssh://", "git://", "git@"];

fn github_token() -> &'static Regex {
    regex!(r"(gh[pousr]|github_pat)_[A-Za-z0-9_]{20}")
}

fn url_login() -> &'static Regex {
    regex!(r#"((?i-u:https?)://)[^/ \t\n"]+@"#)
}

/// Whether the text holds a URL with a name or password in it.
pub(super) fn has_login(text: &str) -> bool {
    url_login().is_match(text)
}

/// A file of `key = value` lines, such as git's or npm's settings, without its credentials.
pub(super) fn scrub(settings: &str) -> String {
    let secret_key = regex!(
        r"(?i-u)(extraheader|helper|token|password|smtppass|secret|_auth|authident|api-?key)$"
    );
    let mut kept = String::new();
    let mut continued = false;
    for line in settings.split_inclusive('\n') {
        let line = url_login().replace_all(line, "$1");
        let key = line.split_once('=').map_or("", |(key, _)| key.trim());
        let secret = continued || secret_key.is_match(key) || github_token().is_match(&line);
        continued = secret && line.trim_end().ends_with('\\');
        if !secret {
            kept.push_str(&line);
        }
    }
    kept
}

/// The values of one key in a git configuration file, whatever their section.
pub(super) fn values<'a>(config: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = config.lines().filter_map(|line| line.split_once('='));
    pairs
        .filter(move |(name, _)| name.trim().eq_ignore_ascii_case(key))
        .map(|(_, value)| value.trim().trim_matches('"'))
        .filter(|value| !value.is_empty())
}

/// The inherited environment, as text.
pub(super) fn inherited() -> impl Iterator<Item = (String, String)> {
    env::vars_os().map(|(name, value)| {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        (text(name), text(value))
    })
}

/// Sets up `command`, which is to run in `checkout`, with `git_settings` on top.
pub(super) fn withhold(
    command: &mut std::process::Command,
    checkout: &Path,
    git_settings: &[(&str, &str)],
) {
    let tokens: Vec<String> = TOKENS.iter().flat_map(env::var).collect();
    // A short dummy, such as "x", would match nearly everything.
    let is_copy = |value: &str| tokens.iter().any(|token| token.len() > 7 && value.contains(token));
    let holds_token = |value: &str| is_copy(value) || github_token().is_match(value);
    for (name, value) in inherited() {
        let numbered = name.starts_with("GIT_CONFIG_KEY_") || name.starts_with("GIT_CONFIG_VALUE_");
        if numbered || holds_token(&value) {
            command.env_remove(name);
        }
    }
    for name in TOKENS.iter().chain(HELPERS) {
        command.env_remove(name);
    }
    command.env("GIT_TERMINAL_PROMPT", "0");

    let mut settings = inherited_git_settings();
    settings.retain(|(key, value)| {
        let line = format!("{key}={value}");
        scrub(&line) == line && !holds_token(&line)
    });
    settings.push(("credential.helper".into(), String::new()));
    settings.extend(dead_ends(checkout));
    settings.extend(git_settings.iter().map(|&(key, value)| (key.into(), value.into())));
    command.env("GIT_CONFIG_COUNT", settings.len().to_string());
    for (index, (key, value)) in settings.iter().enumerate() {
        command.env(format!("GIT_CONFIG_KEY_{index}"), key);
        command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
    }
}

fn inherited_git_settings() -> Vec<(String, String)> {
    let count = env::var("GIT_CONFIG_COUNT").map_or(0, |count| count.parse().unwrap_or(0));
    let part = |name, index: usize| env::var(format!("GIT_CONFIG_{name}_{index}")).ok();
    (0..count).map_while(|index| part("KEY", index).zip(part("VALUE", index))).collect()
}

/// git settings that turn away pushes to the network and to the checkout's own remotes.
fn dead_ends(checkout: &Path) -> Vec<(String, String)> {
    let config = fs::read_to_string(common_dir(checkout).join("config"));
    let config = scrub(&config.unwrap_or_default());
    let urls = NETWORK_PREFIXES.iter().copied().chain(values(&config, "url"));
    let urls = urls.map(|url| (format!("{NOWHERE}.pushInsteadOf"), url.to_owned()));
    // git does not apply `pushInsteadOf` to an explicit push URL.
    let explicit =
        values(&config, "pushurl").map(|url| (format!("{NOWHERE}.insteadOf"), url.into()));
    urls.chain(explicit).collect()
}

fn common_dir(checkout: &Path) -> PathBuf {
    let dot_git = checkout.join(".git");
    let linked = || {
        let link = fs::read_to_string(&dot_git).ok()?;
        let git_dir = checkout.join(link.strip_prefix("gitdir:")?.trim());
        let common = fs::read_to_string(git_dir.join("commondir")).ok()?;
        Some(git_dir.join(common.trim()))
    };
    linked().unwrap_or(dot_git)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scrubbing_keeps_all_but_the_credentials() {
        let config = "[remote \"origin\"]\r\n\turl = https://me:hush@example.com/a.git\r\n\
            [http]\n\textraHeader = AUTHORIZATION: \\\n basic hush\n\tsslVerify = true\n\
            [url \"https://hush@example.com/\"]\n\tinsteadOf = ssh://git@example.com/\n\
            //example.com/:_authToken=hush\n";
        let clean = "[remote \"origin\"]\r\n\turl = https://example.com/a.git\r\n\
            [http]\n\tsslVerify = true\n\
            [url \"https://example.com/\"]\n\tinsteadOf = ssh://git@example.com/\n";
        assert_eq!(scrub(config), clean);
    }
}
