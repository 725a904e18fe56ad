//! The door for the real gh: HTTP on a Unix socket.

use std::path::Path;
use std::sync::Arc;
use std::thread::spawn;

use tiny_http::{Header, Response};

use super::Shared;
use crate::api::Request;

pub(super) fn listen(socket: &Path, shared: Arc<Shared>) -> Arc<tiny_http::Server> {
    let server = Arc::new(tiny_http::Server::http_unix(socket).unwrap());
    let listening = server.clone();
    spawn(move || {
        for exchange in listening.incoming_requests() {
            let shared = shared.clone();
            spawn(move || answer(exchange, &shared));
        }
    });
    server
}

fn answer(mut exchange: tiny_http::Request, shared: &Shared) {
    let body = serde_json::from_reader(exchange.as_reader()).unwrap_or_default();
    let header = |name| {
        let found = exchange.headers().iter().find(|header| header.field.equiv(name));
        found.map(|header| header.value.to_string())
    };
    let path = exchange.url();
    let request = Request {
        host: header("Host").unwrap_or_default().trim_start_matches("api.").to_owned(),
        method: exchange.method().to_string(),
        // An Enterprise server has its API under the first two.
        path: ["/api/v3/", "/api/", "/"]
            .iter()
            .find_map(|root| path.strip_prefix(root))
            .unwrap_or(path)
            .to_owned(),
        token: header("Authorization").and_then(|value| Some(value.split_once(' ')?.1.to_owned())),
        etag: header("If-None-Match"),
        body,
    };
    let Some(reply) = shared.remotely(|hub| hub.serve(&request)) else {
        return shared.wait_while(|| true);
    };
    let mut response = Response::from_data(reply.body).with_status_code(reply.status);
    for (name, value) in reply.headers {
        response.add_header(Header::from_bytes(name, value).unwrap());
    }
    // An error means that gh was killed.
    drop(exchange.respond(response));
}
