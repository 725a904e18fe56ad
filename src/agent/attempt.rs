//! One start of the agent's program. A session takes more than one if a usage limit cuts it short.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use super::cli::{self, Cli, Launch, SchemaGoes};
use super::reading::{Progress, Reading, Trouble};
use super::{AgentSettings, Notice, Session};
use crate::process::{AgentAccess, Command, End, Pipe, Sandbox, Tail};
use crate::text::{clip, for_terminal, one_line, redact};

/// A longer line is a tool's output, of which nothing is needed.
const LINE_LIMIT: usize = 4 << 20;
const MESSAGE_LIMIT: usize = 1 << 20;
const TRANSCRIPT_LIMIT: u64 = 32 << 20;
const CARRY_ON: &str = "You were cut off by a usage limit or an outage. Carry on from where you \
    stopped, and end as your first instructions asked.";

/// Which model a command of the user's talks to is not known.
const COMMAND_ACCESS: AgentAccess = AgentAccess {
    writable: &[],
    pinned: &[],
    read_only: &[],
    shadowed: &[],
    private: &[],
    env: &["*_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
};

pub struct Attempt<'a> {
    pub settings: &'a AgentSettings,
    pub session: &'a Session<'a>,
    pub resume: Option<&'a str>,
    pub time_left: Duration,
    pub cost_left: Option<f64>,
}

impl Attempt<'_> {
    pub async fn run(&self, notify: &mut impl FnMut(Notice)) -> anyhow::Result<(End, Reading)> {
        let Self { settings, session, .. } = self;
        let scratch = tempfile::tempdir()?;
        let mut transcript = Transcript::open(session.transcript)?;
        let cli = cli::named(settings.name);
        let mut command = match cli {
            Some(cli) => self.cli_command(cli, scratch.path())?,
            None => self.user_command(),
        };
        for (name, value) in &session.env {
            command = command.env(name, value);
        }
        let command = command
            .env("THIRDSHIFT_SESSION", session.kind.to_string())
            .cwd(session.cwd)
            .sandbox(self.sandbox(cli, scratch.path())?.as_ref())
            .supervised()
            .without_credentials()
            .deadline(self.time_left)
            .idle_deadline(settings.idle_timeout)
            .stop_on(session.stop);

        let mut listener = Listener::new(cli);
        let sink = |pipe, chunk: &[u8]| {
            transcript.append(chunk);
            listener.hear(pipe, chunk);
            let reading = &mut listener.reading;
            if let Some(action) = reading.action.take() {
                let action = action.replace(&format!("{}/", session.cwd.display()), "");
                notify(Notice::Action(short(&action, 120)));
            }
            let overspent =
                reading.usage.cost_usd.zip(self.cost_left).is_some_and(|(cost, left)| cost >= left);
            if overspent && reading.progress == Progress::Working {
                reading.trouble(Trouble::Budget, "");
                reading.hopeless = true;
            }
            if reading.hopeless { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let end = command.stream(sink).await?;
        Ok((end, listener.finish(end)))
    }

    fn cli_command(&self, cli: &Cli, scratch: &Path) -> io::Result<Command> {
        let schema = self.session.schema.as_ref();
        let mut prompt = self.resume.map_or(&*self.session.prompt, |_| CARRY_ON).to_owned();
        if let Some(schema) = schema.filter(|_| cli.schema == SchemaGoes::InPrompt) {
            prompt += &format!(
                "\n\nYour final message must be JSON alone, fitting this schema:\n{schema}\n"
            );
        }
        let launch = Launch {
            model: self.settings.model.as_deref(),
            schema,
            resume: self.resume,
            cost_left: self.cost_left,
            sandboxed: self.session.sandbox.is_some(),
            scratch,
        };
        (cli.launch)(Command::new(cli.program).stdin(prompt), &launch)
    }

    fn user_command(&self) -> Command {
        let mut command = Command::shell(self.script()).stdin(self.session.prompt.as_str());
        let schema = self.session.schema.as_ref().map(ToString::to_string);
        for (name, value) in
            [("THIRDSHIFT_SCHEMA", &schema), ("THIRDSHIFT_MODEL", &self.settings.model)]
        {
            command = match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    fn script(&self) -> &str {
        self.settings.command.as_deref().unwrap_or_default()
    }

    fn sandbox(&self, cli: Option<&Cli>, scratch: &Path) -> io::Result<Option<Sandbox>> {
        let Some(mut sandbox) = self.session.sandbox.cloned() else {
            return Ok(None);
        };
        if self.session.schema.is_some() {
            sandbox = sandbox.with_read_only_checkout();
        }
        let sandbox = match cli {
            Some(cli) => sandbox.with_agent(&cli.access)?.readable(scratch),
            None => {
                let words = shlex::split(self.script()).unwrap_or_default();
                let paths = words.iter().map(Path::new).filter(|path| path.is_absolute());
                paths.fold(sandbox.with_agent(&COMMAND_ACCESS)?, Sandbox::with_program)
            }
        };
        Ok(Some(sandbox))
    }
}

/// An agent's text as one line that is safe to show.
pub fn short(text: &str, max_bytes: usize) -> String {
    clip(&one_line(&redact(&for_terminal(text))), max_bytes).into_owned()
}

/// Turns the program's output into a `Reading`, in bounded memory.
pub struct Listener {
    cli: Option<&'static Cli>,
    reading: Reading,
    /// The unfinished line of each pipe.
    lines: [Vec<u8>; 2],
    stdout: Tail,
    stderr: Tail,
}

impl Listener {
    pub fn new(cli: Option<&'static Cli>) -> Self {
        Self {
            cli,
            reading: Reading::default(),
            lines: Default::default(),
            stdout: Tail::new(MESSAGE_LIMIT),
            stderr: Tail::new(400),
        }
    }

    pub fn hear(&mut self, pipe: Pipe, chunk: &[u8]) {
        match pipe {
            Pipe::Stdout if self.cli.is_none() => self.stdout.push(chunk),
            Pipe::Stdout => {}
            Pipe::Stderr => self.stderr.push(chunk),
        }
        let Some(cli) = self.cli else { return };
        let line = &mut self.lines[pipe as usize];
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            if line.len() < LINE_LIMIT {
                line.extend(piece);
            }
            if !piece.ends_with(b"\n") || self.reading.hopeless {
                continue;
            }
            if pipe == Pipe::Stderr {
                (cli.read_log)(&String::from_utf8_lossy(line), &mut self.reading);
            } else if let Ok(event) = serde_json::from_slice(line) {
                (cli.read_event)(&event, &mut self.reading);
            }
            line.clear();
        }
    }

    /// Settles the reading: after an exit, its progress is no longer `Working`.
    pub fn finish(mut self, end: End) -> Reading {
        self.hear(Pipe::Stdout, b"\n");
        let mut reading = self.reading;
        if self.cli.is_none() {
            reading.message = self.stdout.into_text();
            if end == End::Exited(0) {
                reading.progress = Progress::Finished;
            }
        }
        let by_exit = match (end, self.cli) {
            (End::Exited(code), Some(cli)) => (cli.read_exit)(code),
            (End::Exited(_) | End::Signalled(_), _) => None,
            _ => return reading,
        };
        match &mut reading.progress {
            Progress::Troubled(trouble, _) => *trouble = by_exit.unwrap_or(*trouble),
            Progress::Finished if end == End::Exited(0) => {}
            Progress::Finished | Progress::Working => {
                let words = match self.stderr.into_text() {
                    said if said.is_empty() => format!("it {end} and gave no reason"),
                    said => format!("it {end}: {said}"),
                };
                reading.trouble(by_exit.unwrap_or(Trouble::Other), &words);
            }
        }
        reading
    }
}

struct Transcript {
    file: File,
    room: u64,
}

impl Transcript {
    fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let file = File::options().create(true).append(true).mode(0o600).open(path)?;
            let room = TRANSCRIPT_LIMIT.saturating_sub(file.metadata()?.len());
            io::Result::Ok(Self { file, room })
        };
        open().map_err(|error| anyhow::anyhow!("cannot write {}: {error}", path.display()))
    }

    /// A full disk costs the transcript, not the session.
    fn append(&mut self, chunk: &[u8]) {
        if self.room > 0 {
            self.room = self.room.saturating_sub(chunk.len() as u64);
            let _ = self.file.write_all(chunk);
            if self.room == 0 {
                let _ = self.file.write_all(b"\n[The transcript is full; the rest is left out.]\n");
            }
        }
    }
}
