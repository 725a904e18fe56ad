//! The ways into the hub from other processes.

mod gh;
mod http;
mod server;
mod tools;

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};

pub(crate) use server::{Server, Shared};
pub use tools::impersonate;

use crate::api::{Reply, Request};
use crate::hub::Update;
use crate::stage::Session;

/// Which `gh` the product finds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Door {
    Fake,
    /// The one on `PATH`, led here by its `http_unix_socket` setting.
    Real,
}

/// Tells the stand-in tools where the hub listens.
pub(crate) const SOCKET_VARIABLE: &str = "STAGE_SOCKET";

/// What a stand-in tool asks, as one line of JSON. The answer is such a line and then its body.
#[derive(Serialize, Deserialize)]
enum Call {
    Api(Request),
    Connect { path: String, to_push: bool },
    Receive { updates: Vec<Update>, receiver: u32 },
    Session(Session),
    Cue(String),
}

impl Call {
    fn send(&self) -> std::io::Result<Reply> {
        let mut stream =
            UnixStream::connect(std::env::var_os(SOCKET_VARIABLE).unwrap_or_default())?;
        write_line(&mut stream, self)?;
        let mut stream = BufReader::new(stream);
        let mut reply: Reply = read_line(&mut stream)?;
        stream.read_to_end(&mut reply.body)?;
        Ok(reply)
    }
}

fn write_line(to: &mut impl Write, message: &impl Serialize) -> std::io::Result<()> {
    to.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn read_line<T: serde::de::DeserializeOwned>(from: &mut impl BufRead) -> std::io::Result<T> {
    let mut line = String::new();
    from.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
