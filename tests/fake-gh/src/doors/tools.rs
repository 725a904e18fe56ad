//! The stand-in tools. They are all this program, told apart by the name that it is called by.

use std::error::Error;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::Path;
use std::process::{Command, exit};

use rustix::process::{Signal, getppid, kill_process};

use super::{Call, SOCKET_VARIABLE, gh};
use crate::hub::Update;
use crate::stage::Session;

type Exit = Result<i32, Box<dyn Error>>;

/// Acts as the tool whose name this program was called by, and exits. Returns if there is none.
pub fn impersonate() {
    let mut arguments = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let called = arguments.next().unwrap_or_default();
    let name = called.rsplit('/').next().unwrap_or_default();
    let tool: fn(&[String]) -> Exit = match name {
        "gh" => gh::main,
        "ssh" => ssh,
        "pre-receive" => pre_receive,
        "agent" => agent,
        "cue" => cue,
        _ => return,
    };
    exit(tool(&arguments.collect::<Vec<_>>()).unwrap_or_else(|error| {
        eprintln!("{name}: {error}");
        1
    }))
}

/// Serves git from the bare repository, whatever the host.
fn ssh(arguments: &[String]) -> Exit {
    let last = arguments.last().ok_or("no host")?;
    let Some((service, path)) =
        last.strip_prefix("git-").and_then(|command| command.split_once(' '))
    else {
        // `ssh -G <host>`. In the simulated configuration, `github-<anything>` is an alias.
        let host = last.rsplit('@').next().unwrap_or(last);
        println!("hostname {}", if host.starts_with("github-") { "github.com" } else { host });
        return Ok(0);
    };
    let (path, to_push) = (path.trim_matches('\'').to_owned(), service == "receive-pack");
    let reply = Call::Connect { path, to_push }.send()?;
    let said = String::from_utf8(reply.body)?;
    if reply.status != 200 {
        eprintln!("{said}");
        return Ok(255);
    }
    // As on a real server, nothing of the client's environment arrives but the protocol's version.
    let kept =
        ["PATH", "GIT_PROTOCOL", SOCKET_VARIABLE].map(|name| Some((name, std::env::var_os(name)?)));
    let bare = Path::new(&std::env::var(SOCKET_VARIABLE)?).with_file_name("../origin.git");
    let mut git = Command::new("git");
    git.env_clear()
        .envs(kept.into_iter().flatten())
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_NAMESPACE", said);
    Err(git.arg(service).arg(bare).exec().into())
}

fn pre_receive(_: &[String]) -> Exit {
    let prefix = match std::env::var("GIT_NAMESPACE")?.as_str() {
        "" => String::new(),
        namespace => format!("refs/namespaces/{namespace}/"),
    };
    let update = |line: &str| {
        let [_, new, name] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let new = new.contains(|digit| digit != '0').then(|| new.to_owned());
        Some(Update { name: format!("{prefix}{name}"), new })
    };
    let updates = std::io::read_to_string(std::io::stdin())?.lines().filter_map(update).collect();
    let reply = Call::Receive { updates, receiver: parent_id() }.send()?;
    match reply.status {
        200 => return Ok(0),
        // Ending the `git receive-pack` that runs this hook drops the connection.
        502 => kill_process(getppid().ok_or("no parent")?, Signal::KILL)?,
        _ => eprintln!("error: {}", String::from_utf8(reply.body)?),
    }
    Ok(1)
}

fn agent(_: &[String]) -> Exit {
    let branch = Command::new("git").args(["branch", "--show-current"]).output()?.stdout;
    let session = Session {
        kind: std::env::var("THIRDSHIFT_SESSION")?,
        prompt: std::io::read_to_string(std::io::stdin())?,
        folder: std::env::current_dir()?,
        branch: String::from_utf8(branch)?.trim().to_owned(),
    };
    let script = String::from_utf8(Call::Session(session).send()?.body)?;
    Err(Command::new("sh").args(["-ec", &script]).exec().into())
}

fn cue(arguments: &[String]) -> Exit {
    Call::Cue(arguments.join(" ")).send()?;
    Ok(0)
}
