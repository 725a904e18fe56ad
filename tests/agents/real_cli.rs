//! Sets a real agent CLI up to talk to the scripted model server. Any test binary may include it.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use serde_json::{Value, json};

/// The folder that `.ci/install-agents` fills. Put it on PATH.
pub fn programs() -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.unwrap_or_else(|| env::home_dir().unwrap().join(".cache"));
    let folder = cache.join("thirdshift-test-agents/node_modules/.bin");
    assert!(folder.is_dir(), "run .ci/install-agents first");
    folder
}

/// `model_server.py`, on loopback until it is dropped. The top of that file lists the steps.
pub struct ModelServer {
    process: Child,
    url: String,
    folder: tempfile::TempDir,
}

impl ModelServer {
    pub fn start(steps: &Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("script.json"), steps.to_string()).unwrap();
        let mut process = Command::new("python3")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agents/model_server.py"))
            .args(["script.json", "--log", "requests.jsonl"])
            .current_dir(&folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let url = lines.next().unwrap().unwrap();
        Self { process, url, folder }
    }

    /// The body of each request that took a step, as JSON text.
    pub fn turns(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder.path().join("requests.jsonl")).unwrap();
        let requests = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let turns = requests.filter(|request| !request["step"].is_null());
        turns.map(|request| request["body"].to_string()).collect()
    }

    /// Writes the CLI's settings into `home`, with its model chosen and its own retries off where
    /// they can be, and returns the variables that it needs.
    pub fn configure(&self, cli: &str, home: &Path) -> Vec<(String, String)> {
        let url = self.url.as_str();
        let write = |name: &str, text: String| {
            let path = home.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let own = match cli {
            "claude" => vec![
                ("ANTHROPIC_BASE_URL", url),
                ("ANTHROPIC_API_KEY", "dummy"),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                ("CLAUDE_CODE_MAX_RETRIES", "0"),
            ],
            "codex" => {
                let config = format!(
                    "model_provider = 'mock'\nanalytics.enabled = false\n[model_providers.mock]\n\
                     name = 'mock'\nbase_url = '{url}/v1'\nenv_key = 'OPENAI_API_KEY'\n\
                     request_max_retries = 0\nstream_max_retries = 0\n"
                );
                write(".codex/config.toml", config);
                vec![("OPENAI_API_KEY", "dummy")]
            }
            "opencode" => {
                let provider = json!({"anthropic": {"options": {"baseURL": format!("{url}/v1")}}});
                let config = json!({"model": "anthropic/claude-sonnet-4-5", "provider": provider});
                write(".config/opencode/opencode.json", config.to_string());
                vec![
                    ("ANTHROPIC_API_KEY", "dummy"),
                    ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
                    ("npm_config_offline", "true"),
                ]
            }
            "gemini" => {
                let settings = json!({
                    "security": {"auth": {"selectedType": "gemini-api-key"}},
                    "model": {"name": "gemini-2.5-pro"},
                    "privacy": {"usageStatisticsEnabled": false},
                });
                write(".gemini/settings.json", settings.to_string());
                vec![("GOOGLE_GEMINI_BASE_URL", url), ("GEMINI_API_KEY", "dummy")]
            }
            _ => panic!("no such CLI: {cli}"),
        };
        // Whatever else a CLI would fetch ends at the model server, which refuses it.
        let fence = [("HTTPS_PROXY", url), ("NO_PROXY", "127.0.0.1,localhost")];
        own.into_iter().chain(fence).map(|(name, value)| (name.into(), value.into())).collect()
    }
}

impl Drop for ModelServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
