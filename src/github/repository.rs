//! Which repository a remote or a typed reference names.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::ids::Number;

/// In lower case, since GitHub's names ignore case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Repository {
    pub host: String,
    pub owner: String,
    pub name: String,
}

/// A remote's URL, taken apart.
#[derive(Debug, PartialEq, Eq)]
pub struct Remote {
    pub repository: Repository,
    /// Then the host may be an alias from the user's SSH configuration.
    pub over_ssh: bool,
}

impl Remote {
    pub fn parse(url: &str) -> Option<Self> {
        let url = gix_url::parse(url.trim()).ok()?;
        let path = url.path.to_string().to_lowercase();
        let path = path.trim_matches('/');
        let (owner, name) = path.strip_suffix(".git").unwrap_or(path).split_once('/')?;
        let plain = |part: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            part.chars().all(allowed) && !part.trim_matches('.').is_empty()
        };
        let host = url.host_argument_safe()?;
        (plain(owner) && plain(name)).then(|| Self {
            repository: Repository {
                host: api_host(host),
                owner: owner.to_owned(),
                name: name.to_owned(),
            },
            over_ssh: url.scheme == gix_url::Scheme::Ssh,
        })
    }
}

/// The host as gh knows it.
pub fn api_host(host: &str) -> String {
    match host.to_lowercase().as_str() {
        "www.github.com" | "ssh.github.com" => "github.com".to_owned(),
        other => other.to_owned(),
    }
}

impl Repository {
    pub fn is(&self, name_with_owner: &str) -> bool {
        self.to_string().eq_ignore_ascii_case(name_with_owner)
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

/// An issue or pull request as somebody typed it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    pub host: Option<String>,
    /// `owner/name`
    pub repository: Option<String>,
    pub number: Number,
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        static FORMS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?xi-u) ^ (?:
                    (?:https?://)? (?<host>[a-z0-9.-]+) (?::\d+)? / (?<linked>[\w.-]+/[\w.-]+) /(?:issues|pulls?)/
                  | (?<named>[\w.-]+/[\w.-]+)? \#
                )? (?<number>\d+) (?<rest>[/?\#][!-~]*)? $",
            )
            .expect("a valid pattern")
        });
        let parse = || {
            let parts = FORMS.captures(text.trim().trim_matches(['<', '>']))?;
            let part = |name| parts.name(name).map(|part| part.as_str());
            // GraphQL takes 32-bit signed numbers.
            let number = part("number")?.parse::<i32>().ok().filter(|n| *n > 0)?;
            (part("rest").is_none() || part("host").is_some()).then(|| Self {
                host: part("host").map(api_host),
                repository: part("linked").or(part("named")).map(str::to_owned),
                number: Number(number.unsigned_abs()),
            })
        };
        parse().ok_or_else(|| "write it as 253, '#253', owner/repo#253 or its URL".to_owned())
    }
}

impl Reference {
    pub fn may_be_in(&self, repository: &Repository) -> bool {
        self.host.as_ref().is_none_or(|host| *host == repository.host)
            && self.repository.as_ref().is_none_or(|name| repository.is(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remotes_as_people_have_them() {
        for url in [
            "https://github.com/acme/widgets",
            "https://user:token@www.GitHub.com/Acme/Widgets.git/",
            "git@github.com:acme/widgets.git",
            "github.com:/ACME/widgets",
            "ssh://git@ssh.github.com:443/acme/widgets.git",
            "git://github.com/acme/widgets.GIT\n",
        ] {
            let repository = Remote::parse(url).expect(url).repository;
            assert_eq!(
                (repository.host.as_str(), repository.is("acme/widgets")),
                ("github.com", true),
                "{url}"
            );
        }
        for url in ["/srv/acme/widgets.git", "../widgets", "https://example.com/a/b/c"] {
            assert_eq!(Remote::parse(url), None, "{url}");
        }
    }

    #[test]
    fn references_as_people_type_them() {
        let ours = Remote::parse("git@github.com:acme/widgets").unwrap().repository;
        for text in [
            "253",
            " #253 ",
            "Acme/Widgets#253",
            "https://github.com/acme/widgets/issues/253#issuecomment-1",
            "github.com/acme/widgets/pull/253/files?w=1",
        ] {
            let reference: Reference = text.parse().expect(text);
            assert!(reference.number == Number(253) && reference.may_be_in(&ours), "{text}");
        }
        for text in ["other/widgets#253", "https://example.com/acme/widgets/issues/253"] {
            assert!(!text.parse::<Reference>().unwrap().may_be_in(&ours));
        }
        for text in ["", "0", "-1", "25x", "1/2", "99999999999", "acme#253"] {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
    }
}
