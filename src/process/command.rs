//! What to run, and the loop that feeds it, reads it and holds it to its deadlines.

use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;

use super::child::Child;
use super::supervisor::Root;
use super::tail::{Tail, text};
use super::{Sandbox, Stop, credentials};

/// How much `output` keeps of a log.
const LOG_LIMIT: usize = 1 << 20;
/// How much `output` takes of data, which is of no use in part.
const DATA_LIMIT: usize = 256 << 20;
const CHUNK: usize = 64 << 10;

/// A command that runs in a session of its own, with no terminal and no stdin unless given.
#[derive(Clone, Default)]
#[must_use]
pub struct Command {
    program: OsString,
    args: Vec<OsString>,
    cwd: Option<PathBuf>,
    env: Vec<(OsString, Option<OsString>)>,
    stdin: Option<Vec<u8>>,
    deadline: Option<Duration>,
    idle_deadline: Option<Duration>,
    stop: Stop,
    sandbox: Option<Sandbox>,
    supervised: bool,
    without_credentials: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pipe {
    Stdout,
    Stderr,
}

/// How a command ended. In the sandbox, death by a signal reads as `Exited(128 + signal)`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Idle,
    Stopped,
    /// Its reader wanted no more.
    Abandoned,
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with status {code}"),
            Self::Signalled(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Idle => f.write_str("was silent for too long"),
            Self::Stopped => f.write_str("was stopped"),
            Self::Abandoned => f.write_str("was cut short"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    pub end: End,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    pub fn success(&self) -> bool {
        self.end == End::Exited(0)
    }

    pub fn stdout_text(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr_text(&self) -> String {
        text(&self.stderr)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("`{program}` is not installed, or not on PATH")]
    NotFound { program: String },
    #[error("could not run `{program}`: {error}")]
    Other { program: String, error: io::Error },
}

impl Command {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { program: program.as_ref().into(), ..Self::default() }
    }

    pub fn shell(script: impl AsRef<OsStr>) -> Self {
        Self::new("/bin/sh").arg("-c").arg(script)
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let args = args.into_iter().map(|arg| arg.as_ref().into());
        self.args.extend(args);
        self
    }

    pub fn cwd(mut self, cwd: impl AsRef<Path>) -> Self {
        self.cwd = Some(cwd.as_ref().into());
        self
    }

    /// A variable set here is passed on even where inherited ones of its name are withheld.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        let value = Some(value.as_ref().into());
        self.env.push((name.as_ref().into(), value));
        self
    }

    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), None));
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = Some(input.into());
        self
    }

    pub fn deadline(mut self, limit: Duration) -> Self {
        self.deadline = Some(limit);
        self
    }

    /// The longest it may go without printing.
    pub fn idle_deadline(mut self, limit: Duration) -> Self {
        self.idle_deadline = Some(limit);
        self
    }

    /// Ends the command when a stop is requested. If one has been, it does not start.
    pub fn stop_on(mut self, stop: &Stop) -> Self {
        self.stop = stop.clone();
        self
    }

    /// A sandbox implies `supervised` and `without_credentials`; `None` implies neither.
    pub fn sandbox(mut self, sandbox: Option<&Sandbox>) -> Self {
        self.sandbox = sandbox.cloned();
        self
    }

    /// Nothing that the command starts outlives it, even if thirdshift is killed.
    pub fn supervised(mut self) -> Self {
        self.supervised = true;
        self
    }

    /// No GitHub token or SSH agent in the environment, and `git push` goes nowhere.
    pub fn without_credentials(mut self) -> Self {
        self.without_credentials = true;
        self
    }

    /// Runs to the end. Of stderr, and of a supervised command's stdout, the last MiB is kept. A
    /// plain command's stdout is data and is kept whole; past 256 MiB the end is `Abandoned`.
    pub async fn output(self) -> Result<Output, LaunchError> {
        let is_log = self.root().is_some();
        let mut stdout = Tail::new(if is_log { LOG_LIMIT } else { DATA_LIMIT });
        let mut stderr = Tail::new(LOG_LIMIT);
        let mut printed = 0;
        let sink = |pipe, chunk: &[u8]| {
            if pipe == Pipe::Stderr {
                stderr.push(chunk);
                return ControlFlow::Continue(());
            }
            printed += chunk.len();
            if !is_log && printed > DATA_LIMIT {
                return ControlFlow::Break(());
            }
            stdout.push(chunk);
            ControlFlow::Continue(())
        };
        Ok(Output {
            end: self.stream(sink).await?,
            stdout: stdout.into_bytes(),
            stderr: stderr.into_bytes(),
        })
    }

    /// Runs to the end, handing over output in chunks as it comes. `Break` ends the command.
    pub async fn stream(
        self,
        sink: impl FnMut(Pipe, &[u8]) -> ControlFlow<()>,
    ) -> Result<End, LaunchError> {
        if self.stop.requested().is_some() {
            return Ok(End::Stopped);
        }
        self.run(sink).await.map_err(|error| {
            let program = self.program.to_string_lossy().into_owned();
            if error.kind() == io::ErrorKind::NotFound {
                LaunchError::NotFound { program }
            } else {
                LaunchError::Other { program, error }
            }
        })
    }

    fn root(&self) -> Option<Root> {
        match self.sandbox {
            Some(_) => Some(Root::Wrapper),
            None => self.supervised.then_some(Root::Command),
        }
    }

    fn prepare(&self) -> io::Result<tokio::process::Command> {
        // Checked here, because the kernel reports it just as it does a missing program.
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            let cause = format!("the folder {} does not exist", cwd.display());
            return Err(io::Error::other(cause));
        }
        let cwd = self.cwd.as_deref().unwrap_or(Path::new("."));
        let mut command = match &self.sandbox {
            Some(sandbox) => {
                let set = self.env.iter().rfind(|(name, _)| name == "PATH");
                let path = set.map_or_else(|| std::env::var_os("PATH"), |(_, path)| path.clone());
                let program = which::which_in(&self.program, path, cwd);
                sandbox.wrap(&program.map_err(|_| io::ErrorKind::NotFound)?)?
            }
            None => std::process::Command::new(&self.program),
        };
        if self.without_credentials && self.sandbox.is_none() {
            credentials::withhold(&mut command, cwd, &[]);
        }
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if self.cwd.is_some() {
            // Some programs trust PWD over the kernel.
            command.current_dir(cwd).env("PWD", std::path::absolute(cwd)?);
        }
        let stdin = self.stdin.as_ref().map_or(Stdio::null(), |_| Stdio::piped());
        command.args(&self.args).stdin(stdin);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command.into())
    }

    async fn run(&self, mut sink: impl FnMut(Pipe, &[u8]) -> ControlFlow<()>) -> io::Result<End> {
        let _tidy = self.sandbox.as_ref().map(Sandbox::tidy_on_drop);
        let (mut child, (stdin, stdout, stderr)) = Child::spawn(self.prepare()?, self.root())?;
        let mut readers = Readers(Reader::new(stdout), Reader::new(stderr));
        let feed = async {
            if let Some((mut pipe, input)) = stdin.zip(self.stdin.as_ref()) {
                // A command need not read its input.
                let _ = pipe.write_all(input).await;
            }
            std::future::pending().await
        };
        let read = async {
            loop {
                tokio::select! {
                    biased;
                    (pipe, chunk) = readers.next() => if sink(pipe, chunk).is_break() {
                        return End::Abandoned;
                    },
                    () = elapse(self.idle_deadline) => return End::Idle,
                }
            }
        };
        let end = tokio::select! {
            biased;
            end = child.exit() => end?,
            _ = self.stop.wait() => End::Stopped,
            () = elapse(self.deadline) => End::TimedOut,
            end = feed => end,
            end = read => end,
        };

        // Reading goes on, so that a full pipe cannot keep a process from ending in good order.
        let mut wanted = end != End::Abandoned;
        let mut deliver = |pipe, chunk: &[u8]| wanted = wanted && sink(pipe, chunk).is_continue();
        let mut ending = std::pin::pin!(child.end(&self.stop));
        loop {
            tokio::select! {
                biased;
                () = &mut ending => break,
                (pipe, chunk) = readers.next() => deliver(pipe, chunk),
            }
        }
        readers.0.drain(|chunk| deliver(Pipe::Stdout, chunk));
        readers.1.drain(|chunk| deliver(Pipe::Stderr, chunk));
        Ok(match end {
            End::Exited(_) | End::Signalled(_) if !wanted => End::Abandoned,
            end => end,
        })
    }
}

async fn elapse(limit: Option<Duration>) {
    match limit {
        Some(limit) => sleep(limit).await,
        None => std::future::pending().await,
    }
}

struct Readers(Reader<tokio::process::ChildStdout>, Reader<tokio::process::ChildStderr>);

impl Readers {
    async fn next(&mut self) -> (Pipe, &[u8]) {
        tokio::select! {
            chunk = self.0.next() => (Pipe::Stdout, chunk),
            chunk = self.1.next() => (Pipe::Stderr, chunk),
        }
    }
}

struct Reader<P> {
    pipe: Option<P>,
    buffer: Vec<u8>,
}

impl<P: AsyncRead + AsFd + Unpin> Reader<P> {
    fn new(pipe: Option<P>) -> Self {
        let buffer = vec![0; CHUNK];
        Self { pipe, buffer }
    }

    /// Never ends once the pipe has closed.
    async fn next(&mut self) -> &[u8] {
        if let Some(pipe) = &mut self.pipe
            && let Ok(count @ 1..) = pipe.read(&mut self.buffer).await
        {
            return &self.buffer[..count];
        }
        self.pipe = None;
        std::future::pending().await
    }

    /// Takes what is in the pipe now. Its closing is not awaited: a daemon may hold it for hours.
    fn drain(&mut self, mut deliver: impl FnMut(&[u8])) {
        let Some(pipe) = &self.pipe else { return };
        let mut left = rustix::io::ioctl_fionread(pipe).unwrap_or(0);
        while left > 0
            && let Ok(count @ 1..) = rustix::io::read(pipe, &mut self.buffer[..])
        {
            deliver(&self.buffer[..count]);
            left = left.saturating_sub(count as u64);
        }
    }
}
