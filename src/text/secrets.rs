//! Tokens, keys and the files that hold them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::regex;

/// Tokens that their issuer marks, so that they can be told from other noise.
fn token() -> &'static Regex {
    regex!(
        r"(?x-u)
          gh[pousr]_[A-Za-z0-9]{20}[\w-]* (?: \.[\w-]{10,} )* | github_pat_\w{20,}
        | glpat-[\w-]{20,}
        | sk-ant-[\w-]{16,}
        | \b sk-(?: (?:proj|svcacct|admin|or)-[\w-]{20,} | [A-Za-z0-9]{32,} )
        | AIza[\w-]{35} | \b ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
        | \b (?:AKIA|ASIA)[A-Z0-9]{16} \b
        | \b (?:xox[abeprs]|xapp)-\d[\w-]{10,} | hooks\.slack\.com/services/[\w/]{20,}
        | npm_[A-Za-z0-9]{36,} | pypi-Ag[\w-]{30,}
        | \b [sr]k_live_\w{16,} | \b hf_[A-Za-z0-9]{30,} | dckr_pat_[\w-]{20,}
        | AGE-SECRET-KEY-1[A-Z0-9]{50,}"
    )
}

/// A PEM private key, also one that was cut off or is quoted in JSON.
fn private_key() -> &'static Regex {
    regex!(
        r"(?x) -----BEGIN [A-Z0-9\x20]* PRIVATE\x20KEY [A-Z\x20]* -----
        (?: (?s:.*?) -----END [A-Z0-9\x20]* -----
          | (?-u: (?: \s | \\[rn] )+ [A-Za-z0-9+/=]{16,} )+ )"
    )
}

/// Whether a variable is named like a secret.
pub fn names_a_secret(variable: &str) -> bool {
    regex!(
        r"(?i-u)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|WEBHOOK)(_|$)|_(KEY|KEY_ID|PAT|AUTH|PASS)$"
    )
    .is_match(variable)
}

/// The secrets in this process's environment. Many providers' keys have no shape to know them by.
static OWN_SECRETS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let secrets = std::env::vars_os().filter(|(name, _)| names_a_secret(&name.to_string_lossy()));
    let values = secrets.filter_map(|(_, value)| value.into_string().ok());
    values.filter(|value| value.len() >= 16 && !value.starts_with('/')).collect()
});

/// The text with each token, password and private key replaced by `[redacted]`.
pub fn redact(text: &str) -> String {
    // These are known only by their shape or by what comes before them, which is kept.
    let introduced = regex!(
        r#"(?x)
          (?<url> :// [^\x00-\x20:/@]* : ) [^\x00-\x20/"'`]+ (?<at> @ )
        | (?-u: \b eyJ[\w-]{8,} \. eyJ[\w-]{8,} \. [\w-]*
          | (?<header> (?i: authorization ["']? : \x20* ["']? (?:bearer|basic|token) \x20+ ) )
            [\w.~+/=-]{8,}
          | (?<name> (?: _TOKEN | _SECRET | PASSWORD | API_KEY | _authToken
                       | (?i: secret_?access_?key | session_?token ) )
                     ["']? (?: = | \x20=\x20 | :\x20 ) ["']? )
            [A-Za-z_+/=-]* \d [\w+/=.-]{7,} )"#
    );
    let text =
        OWN_SECRETS.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"));
    let text = private_key().replace_all(&text, "[redacted]");
    let text = token().replace_all(&text, "[redacted]");
    introduced.replace_all(&text, "${url}${header}${name}[redacted]${at}").into_owned()
}

/// Why a new file looks like a secret, worded to follow "left out: ".
pub fn secret_reason(path: &Path, content: &[u8]) -> Option<&'static str> {
    let path = path.to_string_lossy().to_lowercase();
    let name = path.rsplit('/').next().unwrap_or_default();
    let text = String::from_utf8_lossy(content);
    if is_environment_file(name) {
        Some("it is an environment file")
    } else if is_key_file(name) || holds_private_key(&text) {
        Some("it holds a private key")
    } else if is_credentials_file(&path, &text) {
        Some("it is a credentials file")
    } else if token().find_iter(&text).any(|t| looks_random(t.as_str())) {
        Some("it holds an access token")
    } else {
        None
    }
}

fn is_environment_file(name: &str) -> bool {
    let harmless = regex!(
        r"example|sample|template|\.(?:dist|defaults?|schema|tmpl|tpl|j2|md|[cm]?[jt]s|py)$"
    );
    regex!(r"^\.env[._-]|\.env$").is_match(name) && !harmless.is_match(name)
}

fn is_key_file(name: &str) -> bool {
    regex!(r"^id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?$|^master\.key$|\.(?:p12|pfx|jks|keystore|ppk)$")
        .is_match(name)
}

/// A file that is a key, or other text with a key's body in it. Code that names the header is neither.
fn holds_private_key(text: &str) -> bool {
    let body = regex!(r"[A-Za-z0-9+/]{60,}");
    regex!(r"\A\x{FEFF}?(?-u:\s)*-----BEGIN [A-Z0-9 ]*PRIVATE KEY").is_match(text)
        || private_key()
            .find_iter(text)
            .flat_map(|key| body.find_iter(key.as_str()))
            .any(|line| looks_random(line.as_str()))
}

fn is_credentials_file(path: &str, text: &str) -> bool {
    let always = regex!(
        r"(?x) (?:^|/) (?: [._]netrc | \.git-credentials | \.pgpass | \.htpasswd | \.vault-token
          | \.aws/credentials | \.cargo/credentials(?:\.toml)? | \.gem/credentials | \.kube/config
          | \.credentials\.json | oauth_creds\.json | \.codex/auth\.json | gh/hosts\.yml
          | [^/]*\.tfstate(?:\.backup)? ) $"
    );
    // Projects commit these too, with settings alone or with a variable in the secret's place.
    let sometimes = regex!(
        r"(?x) (?:^|/) (?: \.npmrc | \.yarnrc\.yml | \.pypirc | \.envrc | \.docker/config\.json
          | auth\.json | kubeconfig | client_secret[^/]*\.json
          | (?:credentials|secrets?) (?: \.(?:json|toml|ya?ml|ini|txt) )? ) $"
    );
    let literal = regex!(
        r#"(?ix-u) (?: auth | token | password | secret | api_?key | access_key | key-data )
           ["']? [\x20\t]* [=:] [\x20\t]* ["']? ( [\w+/=.!@\#%-]{8,} )"#
    );
    let is_real = |value: &str| !value.chars().all(char::is_alphabetic) && !is_placeholder(value);
    always.is_match(path)
        || sometimes.is_match(path) && literal.captures_iter(text).any(|found| is_real(&found[1]))
}

fn is_placeholder(value: &str) -> bool {
    regex!(r"(?i-u)example|dummy|fake|sample|placeholder|change[_-]?me|your[_-]|[_-]test|xxxxx|123456|abcdef")
        .is_match(value)
}

/// Tells an issued token from one that somebody typed into a test or a manual.
fn looks_random(token: &str) -> bool {
    let tail: BTreeSet<_> = token.bytes().skip(token.len() / 3).collect();
    !is_placeholder(token) && tail.len() >= 7
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made at run time, so that no scanner finds a token in this file.
    fn noise(length: usize) -> String {
        let alphabet = "q7Zk2LmW9xTb4RvN8cYp3HsD6fGj5";
        alphabet.chars().cycle().take(length).collect()
    }

    fn tokens() -> Vec<String> {
        let prefixes = "ghp_ ghs_ github_pat_ glpat- sk-ant-api03- sk-proj- sk- ya29. xoxb-1 npm_ \
                        pypi-Ag sk_live_ hf_";
        let mut tokens: Vec<_> =
            prefixes.split(' ').map(|prefix| format!("{prefix}{}", noise(40))).collect();
        tokens.push(format!("AIza{}", noise(35)));
        tokens.push(format!("AKIA{}", noise(16).to_uppercase()));
        tokens
    }

    fn key(body: &str) -> String {
        let kind = "RSA PRIVATE KEY";
        format!("-----BEGIN {kind}-----\n{body}\n-----END {kind}-----")
    }

    fn reason(path: &str, content: &str) -> Option<&'static str> {
        secret_reason(Path::new(path), content.as_bytes())
    }

    #[test]
    fn every_token_is_redacted_and_marks_its_file() {
        for token in tokens() {
            let text = format!("use '{token}'.");
            assert_eq!(redact(&text), "use '[redacted]'.");
            assert_eq!(reason("a.py", &text), Some("it holds an access token"));
        }
    }

    #[test]
    fn what_introduces_a_secret_is_kept() {
        let jwt = format!("eyJ{0}.eyJ{0}.{0}", noise(20));
        for (before, secret, after) in [
            ("postgres://app:", "p@ss!", "@db:5432/x"),
            ("Authorization: Bearer ", &noise(20), "\n"),
            ("aws_secret_access_key = ", &noise(40), ""),
            ("DEPLOY_TOKEN=\"", &noise(20), "\""),
            ("cookie ", &jwt, ";"),
            ("a\n", &key(&noise(64)), "\nb"),
            ("cut: ", &key(&noise(64))[..70], "\nThe end"),
        ] {
            assert_eq!(
                redact(&format!("{before}{secret}{after}")),
                format!("{before}[redacted]{after}")
            );
        }
    }

    #[test]
    fn ordinary_text_is_not_redacted() {
        let text = "ghp_ tokens, task-runner-with-a-very-long-name, http://localhost:80/@me, \
                    ssh://git@host:22/a, GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}, \
                    3f786850e387550fdab836ed7e6dc881de23001b";
        assert_eq!(redact(text), text);
    }

    #[test]
    fn secret_files_are_known_by_name_or_content() {
        for path in [".env", "api/.ENV.local", "prod.env", "id_rsa", "a.p12", "x/.netrc"] {
            assert!(reason(path, "").is_some(), "{path}");
        }
        let in_json = format!("{{\"key\": {:?}}}", key(&noise(64)));
        for (path, content) in [
            ("deploy.pem", key("short").as_str()),
            ("account.json", &in_json),
            (".npmrc", "//registry/:_authToken=4c1e-77f0-9ab2"),
        ] {
            assert!(reason(path, content).is_some(), "{path}");
        }
    }

    #[test]
    fn examples_and_source_are_no_secrets() {
        let in_code = format!("let pem = {:?};", key("{body}"));
        for (path, content) in [
            (".env.example", "API_KEY=your-key"),
            ("src/env.rs", "token.starts_with(\"ghp_\")"),
            ("src/pem.rs", &in_code),
            ("id_rsa.pub", "ssh-rsa AAAA"),
            ("ca.pem", "-----BEGIN CERTIFICATE-----"),
            (".npmrc", "//registry/:_authToken=${NPM_TOKEN}"),
            ("locales/auth.json", "{\"password\": \"Password\"}"),
            ("README.md", "AKIAIOSFODNN7EXAMPLE"),
            ("test.py", &format!("ghp_{}", "0".repeat(36))),
            ("compose.yml", "postgres://app:app@db/app"),
        ] {
            assert_eq!(reason(path, content), None, "{path}");
        }
    }
}
