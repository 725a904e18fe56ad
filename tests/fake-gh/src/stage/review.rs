//! Whether a scenario held, and its transcript if it did not.

use std::fmt::Write;

use super::Stage;
use crate::api::{Op, Select};
use crate::hub::Breach;

impl Stage {
    /// Lets the product make these writes, any number of times.
    pub fn expect(&self, writes: &[Op]) -> &Self {
        self.expected.borrow_mut().extend(writes);
        self
    }

    /// Asserts how often the product has asked for something, and so expects it.
    #[track_caller]
    pub fn saw(&self, op: Op, times: usize) -> &Self {
        let seen = self.hub().requests(op).len();
        assert_eq!(seen, times, "requests of the kind {op:?}");
        self.expect(&[op])
    }

    /// For a scenario that makes a breach unavoidable, such as a Claim left during an outage.
    pub fn tolerate(&self, breach: Breach) -> &Self {
        self.tolerated.borrow_mut().push(breach);
        self
    }

    /// What the product did that it must not, now that the scenario is over.
    pub fn breaches(&self) -> Vec<(Breach, String)> {
        let hub = self.hub();
        let mut breaches = hub.breaches.clone();
        let writes = hub.requests(Select::Writes);
        let unexpected = writes
            .iter()
            .filter(|write| write.op != Op::Claim && !self.expected.borrow().contains(&write.op));
        breaches.extend(unexpected.map(|write| (Breach::UnexpectedWrite, write.to_string())));

        // A refusal may be for the very reason that a Claim is held.
        let drivers = hub.processes.iter().filter(|process| process.drives());
        let codes: Option<Vec<_>> = drivers.map(|process| Some(process.status()?.code())).collect();
        let only_refusals = codes.iter().flatten().all(|code| *code == Some(2));
        let last = codes.iter().flatten().rfind(|code| only_refusals || **code != Some(2));
        if last.is_some_and(Option::is_some) {
            let ours = |claim: &String| {
                writes.iter().any(|write| write.line.split(':').any(|name| name == claim))
            };
            breaches.extend(
                hub.claims().into_iter().filter(ours).map(|claim| (Breach::ClaimLeft, claim)),
            );
        }
        breaches.retain(|(breach, _)| !self.tolerated.borrow().contains(breach));
        breaches
    }

    /// Each command's output, and the requests with their repeats folded.
    pub fn transcript(&self) -> String {
        let (hub, mut text) = (self.hub(), String::new());
        for process in &hub.processes {
            let status =
                process.status().map_or("still running".to_owned(), |status| status.to_string());
            writeln!(text, "\n$ thirdshift {} ({status})", process.arguments.join(" ")).unwrap();
            write!(text, "{}{}", process.read("stderr"), process.read("stdout")).unwrap();
        }
        let kinds: Vec<_> = hub.sessions().iter().map(|session| &session.kind).collect();
        writeln!(text, "\nSessions: {kinds:?}\nRequests:").unwrap();
        let lines: Vec<_> = hub.requests(Select::Any).iter().map(ToString::to_string).collect();
        for same in lines.chunk_by(PartialEq::eq).take(300) {
            writeln!(text, "{:4}x {}", same.len(), same[0]).unwrap();
        }
        text
    }
}
