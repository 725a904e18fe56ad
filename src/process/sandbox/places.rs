//! Where credentials and package caches usually are.

use std::path::{Path, PathBuf};
use std::{env, io};

/// A path that starts with `~` or `$VARIABLE`. An unset variable takes its usual value; one that
/// has none gives `None`.
pub fn locate(place: impl AsRef<Path>) -> Option<PathBuf> {
    let place = place.as_ref();
    let mut parts = place.components();
    let first = parts.next()?.as_os_str().to_string_lossy();
    let root = match first.strip_prefix('$') {
        Some(name) => {
            let set = env::var_os(name).map(PathBuf::from);
            let usual = || locate(USUAL.iter().find(|(known, _)| *known == name)?.1);
            set.filter(|path| path.is_absolute()).or_else(usual)?
        }
        None if first == "~" => env::home_dir()?,
        None => return place.is_absolute().then(|| place.into()),
    };
    Some(root.components().chain(parts).collect())
}

/// A path from the `[sandbox]` settings.
pub fn locate_setting(key: &str, place: &Path) -> io::Result<PathBuf> {
    locate(place).ok_or_else(|| {
        let cause = format!("sandbox.{key} holds {place:?}; start it with `/` or `~/`");
        io::Error::new(io::ErrorKind::InvalidInput, cause)
    })
}

const USUAL: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", "~/.config"),
    ("XDG_CACHE_HOME", "~/.cache"),
    ("XDG_DATA_HOME", "~/.local/share"),
    ("XDG_STATE_HOME", "~/.local/state"),
    ("CARGO_HOME", "~/.cargo"),
    ("CLAUDE_CONFIG_DIR", "~/.claude"),
    ("CODEX_HOME", "~/.codex"),
    ("GEMINI_CLI_HOME", "~"),
    ("GOPATH", "~/go"),
    ("GOMODCACHE", "$GOPATH/pkg/mod"),
    ("GOCACHE", "$XDG_CACHE_HOME/go-build"),
    ("GRADLE_USER_HOME", "~/.gradle"),
    ("PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip"),
    ("UV_CACHE_DIR", "$XDG_CACHE_HOME/uv"),
    ("npm_config_cache", "~/.npm"),
];

/// Replaced by empty, private folders. They hold the sockets of docker, D-Bus, X11, tmux and agents.
pub const PRIVATE: &[&str] = &["/tmp", "/var/tmp", "/run"];

/// Brought back if they lie in a private folder, as are the folders on PATH.
pub const NEEDED: &[&str] = &[
    "~",
    "/etc/resolv.conf",
    "/run/current-system",
    "$CARGO_HOME",
    "$RUSTUP_HOME",
    "$GIT_CONFIG_GLOBAL",
    "$SSL_CERT_FILE",
    "$NODE_EXTRA_CA_CERTS",
];

/// Folders where tools expect to add things, or that hold a credential file which gets replaced.
pub const SHADOWED: &[&str] =
    &["~", "$XDG_CACHE_HOME", "$XDG_CONFIG_HOME/git", "$GRADLE_USER_HOME"];

pub const CREDENTIALS: &[&str] = &[
    // GitHub, git and SSH
    "$GH_CONFIG_DIR",
    "$XDG_CONFIG_HOME/gh",
    "~/.config/gh",
    "$XDG_CONFIG_HOME/hub",
    "$XDG_CONFIG_HOME/github-copilot",
    "$XDG_CONFIG_HOME/glab-cli",
    "$XDG_CONFIG_HOME/git/credentials",
    "$XDG_CACHE_HOME/git/credential",
    "$XDG_CACHE_HOME/gh",
    "~/.git-credentials",
    "~/.git-credential-cache",
    "~/.gcm",
    "~/.netrc",
    "~/.ssh",
    "$SSH_AUTH_SOCK",
    // thirdshift's settings may hold a webhook
    "$XDG_CONFIG_HOME/thirdshift",
    // Keyrings and password managers
    "$XDG_RUNTIME_DIR",
    "$XDG_DATA_HOME/keyrings",
    "$XDG_DATA_HOME/kwalletd",
    "$XDG_DATA_HOME/python_keyring",
    "$GNUPGHOME",
    "~/.gnupg",
    "~/.password-store",
    "~/.1password",
    "$XDG_CONFIG_HOME/op",
    "$XDG_CONFIG_HOME/sops",
    "~/.vault-token",
    // Clouds, containers and databases
    "~/.aws",
    "~/.azure",
    "$XDG_CONFIG_HOME/gcloud",
    "$GOOGLE_APPLICATION_CREDENTIALS",
    "~/.kube",
    "$KUBECONFIG",
    "~/.docker",
    "$XDG_CONFIG_HOME/containers/auth.json",
    "~/.colima",
    "~/.lima",
    "/var/snap/lxd/common/lxd/unix.socket",
    "/var/lib/incus/unix.socket",
    "~/.terraform.d/credentials.tfrc.json",
    "$XDG_CONFIG_HOME/rclone",
    "~/.pgpass",
    "~/.my.cnf",
    // Package registries
    "$CARGO_HOME/credentials",
    "$CARGO_HOME/credentials.toml",
    "~/.pypirc",
    "$XDG_CONFIG_HOME/pypoetry/auth.toml",
    "~/.gem/credentials",
    "$XDG_CONFIG_HOME/composer/auth.json",
    "$XDG_CACHE_HOME/huggingface/token",
    // Coding agents; a session gets its own back
    "$CLAUDE_CONFIG_DIR",
    "~/.claude.json",
    "$CODEX_HOME",
    "$GEMINI_CLI_HOME/.gemini",
    "$XDG_DATA_HOME/opencode",
    "$XDG_CONFIG_HOME/opencode",
    // Browsers and shell history
    "~/.mozilla",
    "$XDG_CONFIG_HOME/google-chrome",
    "$XDG_CONFIG_HOME/chromium",
    "~/.bash_history",
    "~/.zsh_history",
    // A step on GitHub Actions steers the later ones through these
    "$GITHUB_ENV",
    "$GITHUB_PATH",
];

/// Settings that builds need, and that may hold credentials too.
pub const SCRUBBED: &[&str] = &[
    "/etc/gitconfig",
    "~/.gitconfig",
    "$XDG_CONFIG_HOME/git/config",
    "$GIT_CONFIG_GLOBAL",
    "~/.npmrc",
    "$CARGO_HOME/config.toml",
    "$XDG_CONFIG_HOME/pip/pip.conf",
    "~/.pip/pip.conf",
];

/// Package caches by their tool. They are made if the tool is installed, so that what a set-up
/// command fetches is still there for a proof.
pub const CACHES: &[(&str, &[&str])] = &[
    ("cargo", &["$CARGO_HOME/registry", "$CARGO_HOME/git"]),
    ("npm", &["$npm_config_cache", "$XDG_CACHE_HOME/node-gyp"]),
    ("corepack", &["$XDG_CACHE_HOME/node/corepack"]),
    ("pnpm", &["$XDG_DATA_HOME/pnpm/store", "$XDG_CACHE_HOME/pnpm"]),
    ("yarn", &["$XDG_CACHE_HOME/yarn", "~/.yarn/berry"]),
    ("bun", &["~/.bun/install/cache"]),
    ("deno", &["$XDG_CACHE_HOME/deno"]),
    ("pip", &["$PIP_CACHE_DIR"]),
    ("uv", &["$UV_CACHE_DIR"]),
    ("poetry", &["$XDG_CACHE_HOME/pypoetry"]),
    ("pre-commit", &["$XDG_CACHE_HOME/pre-commit"]),
    ("go", &["$GOMODCACHE", "$GOPATH/pkg/sumdb", "$GOCACHE"]),
    ("mvn", &["~/.m2/repository"]),
    ("java", &["$GRADLE_USER_HOME/caches", "$GRADLE_USER_HOME/wrapper"]),
    ("dotnet", &["~/.nuget/packages"]),
    ("composer", &["$XDG_CACHE_HOME/composer"]),
    ("ccache", &["$XDG_CACHE_HOME/ccache"]),
    ("sccache", &["$XDG_CACHE_HOME/sccache"]),
];

/// What cargo locks, so that builds inside and outside take turns at its cache.
pub const CACHE_LOCKS: &[&str] =
    &["$CARGO_HOME/.package-cache", "$CARGO_HOME/.package-cache-mutate"];

/// Inside a cache, but holding programs that the user runs by name, or a daemon's address.
pub const PRIVATE_IN_CACHES: &[&str] = &["$npm_config_cache/_npx", "$GRADLE_USER_HOME/daemon"];
