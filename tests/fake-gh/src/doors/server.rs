//! The threads that serve the hub and keep its time.

use std::io::{BufReader, ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{sleep, spawn};
use std::time::Duration;

use super::{Call, http, read_line, write_line};
use crate::api::Reply;
use crate::hub::{Breach, Event, Hub};

const TICK: Duration = Duration::from_millis(10);

pub(crate) struct Shared {
    pub hub: Mutex<Hub>,
    closed: AtomicBool,
}

pub(crate) struct Server {
    pub shared: Arc<Shared>,
    socket: PathBuf,
    http: Option<Arc<tiny_http::Server>>,
}

impl Server {
    pub fn start(hub: Hub, socket: &Path, http_socket: Option<&Path>) -> Self {
        let shared = Arc::new(Shared { hub: Mutex::new(hub), closed: AtomicBool::new(false) });
        let (listener, serving, ticking) =
            (UnixListener::bind(socket).unwrap(), shared.clone(), shared.clone());
        spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| serving.is_open()) {
                let shared = serving.clone();
                // An error means that the caller was killed.
                spawn(move || drop(shared.converse(stream)));
            }
        });
        spawn(move || {
            while ticking.act(|_| ()).is_some() {
                sleep(TICK);
            }
        });
        let http = http_socket.map(|socket| http::listen(socket, shared.clone()));
        Self { shared, socket: socket.to_owned(), http }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
        // Wakes the listeners, and waits for whoever is using the bare repository.
        drop(UnixStream::connect(&self.socket));
        self.http.iter().for_each(|http| http.unblock());
        drop(self.shared.lock());
    }
}

impl Shared {
    fn is_open(&self) -> bool {
        !self.closed.load(Ordering::SeqCst)
    }

    fn lock(&self) -> MutexGuard<'_, Hub> {
        self.hub.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Acts on a hub that is up to date, unless the scenario is over.
    fn act<T>(&self, action: impl FnOnce(&mut Hub) -> T) -> Option<T> {
        let mut hub = Some(self.lock()).filter(|_| self.is_open())?;
        let result = catch_unwind(AssertUnwindSafe(|| {
            hub.tick();
            let result = action(&mut hub);
            hub.tick();
            result
        }));
        result.map_err(|_| hub.breach(Breach::Panic, "its message is printed above")).ok()
    }

    /// Acts once a request has crossed the network.
    pub(super) fn remotely(&self, action: impl FnOnce(&mut Hub) -> Option<Reply>) -> Option<Reply> {
        let latency = self.lock().latency;
        sleep(latency);
        self.act(action).unwrap_or_else(|| Some(Reply::text(500, "the fake has stopped")))
    }

    pub(super) fn wait_while(&self, mut condition: impl FnMut() -> bool) {
        while self.is_open() && condition() {
            sleep(TICK);
        }
    }

    fn converse(&self, mut stream: UnixStream) -> std::io::Result<()> {
        let reply = match read_line(&mut BufReader::new(&stream))? {
            Call::Api(request) => self.remotely(|hub| hub.serve(&request)),
            Call::Connect { path, to_push } => self.remotely(|hub| hub.connect(&path, to_push)),
            Call::Receive { updates, receiver } => {
                self.remotely(|hub| hub.receive(updates, receiver))
            }
            Call::Session(session) => self.act(|hub| Reply::text(200, hub.begin_session(session))),
            Call::Cue(name) => {
                self.act(|hub| {
                    hub.agent.waiting.push(name.clone());
                    hub.emit(Event::Cue(&name));
                });
                self.wait_while(|| self.lock().is_held(&name) && is_listening(&stream));
                self.act(|hub| hub.agent.waiting.extract_if(.., |other| *other == name).next());
                self.is_open().then(|| Reply::text(200, ""))
            }
        };
        let Some(reply) = reply else {
            self.wait_while(|| is_listening(&stream));
            return Ok(());
        };
        write_line(&mut stream, &reply)?;
        stream.write_all(&reply.body)
    }
}

fn is_listening(mut caller: &UnixStream) -> bool {
    let read = caller.set_read_timeout(Some(TICK)).and_then(|()| caller.read(&mut [0]));
    read.is_err_and(|error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted))
}
