//! A transcript as a person would read it: what the agent said and did, without the JSON.

use super::AgentName;
use super::cli::{self, Cli};
use super::reading::{Progress, Reading};

pub struct Retelling {
    cli: &'static Cli,
    reading: Reading,
    /// What the agent said last, held back until it is whole.
    saying: String,
    said: String,
}

impl Retelling {
    /// `None` for a command of the user's, whose output is plain already.
    pub fn of(agent: AgentName) -> Option<Self> {
        let cli = cli::named(agent)?;
        Some(Self { cli, reading: Reading::default(), saying: String::new(), said: String::new() })
    }

    /// What these whole lines of the transcript come to.
    pub fn hear(&mut self, lines: &str) -> String {
        let mut told = String::new();
        for line in lines.lines() {
            match serde_json::from_str(line) {
                Ok(event) => self.hear_event(&event, &mut told),
                Err(_) => told.extend([line, "\n"]),
            }
        }
        told
    }

    /// What a session that was cut short was saying.
    pub fn finish(&mut self) -> String {
        let words = std::mem::take(&mut self.saying);
        if words.trim().is_empty() || words == self.said {
            return String::new();
        }
        self.said = words;
        format!("{}\n", self.said.trim())
    }

    fn hear_event(&mut self, event: &serde_json::Value, told: &mut String) {
        let before = self.reading.progress.clone();
        (self.cli.read_event)(event, &mut self.reading);
        let words = self.reading.remark.take().unwrap_or_else(|| self.reading.message.clone());
        if !words.starts_with(&self.saying) {
            *told += &self.finish();
        }
        self.saying = words;
        if let Some(action) = self.reading.action.take() {
            *told += &format!("{}> {}\n", self.finish(), action.trim().replace('\n', "\n  "));
        }
        match self.reading.progress.clone() {
            progress if progress == before => {}
            Progress::Working => {}
            Progress::Finished => *told += &self.finish(),
            Progress::Troubled(_, words) => *told += &format!("{}! {words}\n", self.finish()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agents_actions_and_last_words_are_told_once() {
        for (agent, name) in [
            (AgentName::Claude, "claude"),
            (AgentName::Codex, "codex"),
            (AgentName::Gemini, "gemini"),
            (AgentName::Opencode, "opencode"),
        ] {
            let path =
                format!("{}/tests/agents/streams/{name}-success.jsonl", env!("CARGO_MANIFEST_DIR"));
            let mut retelling = Retelling::of(agent).unwrap();
            let told =
                retelling.hear(&std::fs::read_to_string(path).unwrap()) + &retelling.finish();
            let actions = told.lines().filter(|line| line.starts_with("> ")).count();
            assert!(actions > 0 && actions == retelling.reading.tool_calls, "{told}");
            let last_words = retelling.reading.message.trim();
            assert!(!last_words.is_empty() && told.matches(last_words).count() == 1, "{told}");
            assert!(!told.contains("\"type\""), "{told}");
        }
    }
}
