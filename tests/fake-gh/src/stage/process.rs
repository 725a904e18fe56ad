//! The product's process: starting it, signalling it and waiting for it.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};

use super::{Ending, Stage};
use crate::hub::{Breach, Hub};

#[derive(Clone)]
pub(crate) struct Process {
    child: Arc<Mutex<Child>>,
    pub arguments: Vec<String>,
    /// Its output goes to files, with this path and an extension each.
    output: PathBuf,
}

impl Process {
    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    /// Does nothing once it has been reaped, since its id may then be another process's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
    }

    pub fn end(&self) {
        self.signal(Signal::KILL);
        self.child.lock().unwrap().wait().unwrap();
    }

    pub fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.with_extension(stream)).unwrap())
            .into_owned()
    }

    /// Whether it is a command that takes Claims.
    pub fn drives(&self) -> bool {
        self.arguments.iter().any(|word| {
            ["run", "merge-run", "repair", "pickup", "architect"].contains(&word.as_str())
        })
    }
}

impl Hub {
    /// Signals the latest command.
    pub fn signal(&self, signal: Signal) {
        self.processes.last().expect("a command has started").signal(signal);
    }
}

/// A command that has been started.
pub struct Running<'a> {
    stage: &'a Stage,
    process: Process,
    began: Instant,
    folder: PathBuf,
    checkout: String,
}

impl Stage {
    /// The product with these arguments, split as a shell would, for a scenario that needs to
    /// arrange its streams itself. Such a command is not checked for breaches of its own.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.in_environment(&self.product);
        command.args(shlex::split(line).expect("balanced quotes"));
        command
    }

    pub fn start(&self, line: &str) -> Running<'_> {
        self.spawn(self.command(line))
    }

    /// The kernel kills it in the very write that would take any file past this size.
    pub fn run_until_a_file_has(&self, bytes: u64, line: &str) -> Ending<'_> {
        let mut command = self.command(line);
        let limit = |most| Rlimit { current: Some(most), maximum: Some(most) };
        let confine = move || {
            setrlimit(Resource::Core, limit(0))?;
            Ok(setrlimit(Resource::Fsize, limit(bytes))?)
        };
        // SAFETY: it makes two system calls and nothing else.
        unsafe { command.pre_exec(confine) };
        self.spawn(command).wait()
    }

    fn spawn(&self, mut command: Command) -> Running<'_> {
        let folder = self.folder.borrow().clone();
        let checkout = self.checkout_state(&folder);
        // Locked until the process is known, so that even its first request can have it killed.
        let mut hub = self.hub();
        let output = self.path(&format!("command-{}", hub.processes.len() + 1));
        let file = |stream| File::create(output.with_extension(stream)).unwrap();
        command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr")).process_group(0);
        let began = Instant::now();
        let process = Process {
            child: Arc::new(Mutex::new(command.spawn().expect("the product is built"))),
            arguments: command.get_args().map(|word| word.to_string_lossy().into_owned()).collect(),
            output,
        };
        hub.processes.push(process.clone());
        Running { stage: self, process, began, folder, checkout }
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Ending<'_> {
        self.start(line).wait()
    }

    /// The branch, the index and the files of the checkout that holds a folder.
    fn checkout_state(&self, folder: &std::path::Path) -> String {
        let script = "git rev-parse HEAD --symbolic-full-name HEAD && git --no-optional-locks status --porcelain -uall && git diff-index -p HEAD";
        let output = self
            .in_environment("/bin/sh")
            .current_dir(folder)
            .args(["-c", script])
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Polls until there is a result, and fails the scenario if that takes too long.
    #[track_caller]
    pub(super) fn poll<T>(&self, what: &str, mut result: impl FnMut() -> Option<T>) -> T {
        let deadline = Instant::now() + self.patience.get();
        loop {
            if let Some(result) = result() {
                return result;
            }
            assert!(Instant::now() < deadline, "waited in vain for {what}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl<'a> Running<'a> {
    pub fn id(&self) -> u32 {
        self.process.child.lock().unwrap().id()
    }

    pub fn has_ended(&self) -> bool {
        self.process.status().is_some()
    }

    pub fn stderr(&self) -> String {
        self.process.read("stderr")
    }

    pub fn signal(&self, signal: Signal) -> &Self {
        self.process.signal(signal);
        self
    }

    /// Waits until something is so on GitHub. Fails if the command ends first.
    #[track_caller]
    pub fn until(&self, mut condition: impl FnMut(&mut Hub) -> bool) -> &Self {
        let met = self.stage.poll("a condition", || {
            let (ended, met) = (self.has_ended(), condition(&mut self.stage.hub()));
            (ended || met).then_some(met)
        });
        assert!(met, "the command ended before the condition was met");
        self
    }

    #[track_caller]
    pub fn until_it_says(&self, text: &str) -> &Self {
        self.until(|_| self.stderr().contains(text))
    }

    #[track_caller]
    pub fn wait(&self) -> Ending<'a> {
        let (stage, process) = (self.stage, &self.process);
        let status = stage.poll("the command to end", || process.status());
        let took = self.began.elapsed();
        let checkout = stage.checkout_state(&self.folder);
        if checkout != self.checkout {
            stage
                .hub()
                .breach(Breach::CheckoutChanged, format!("from\n{}to\n{checkout}", self.checkout));
        }
        Ending::new(stage, process, status, took)
    }
}
