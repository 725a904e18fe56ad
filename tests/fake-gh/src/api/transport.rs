//! Git's side of GitHub: who may connect to what, and which pushes go through.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::{Fault, Op, Reply};
use crate::hub::{Breach, Event, FORK, Hub, OPERATOR, REPOSITORY, Update};

impl Hub {
    /// Answers `ssh` with the namespace to serve, which is empty but for the fork.
    pub(crate) fn connect(&mut self, path: &str, to_push: bool) -> Option<Reply> {
        let path = path.trim_matches('/').to_lowercase();
        let name = path.trim_end_matches(".git");
        let (namespace, writable) = match name {
            REPOSITORY => ("", self.may_write(OPERATOR) && !self.archived),
            FORK => ("fork", self.pulls.values().any(|pull| pull.maintainer_can_modify)),
            _ => return Some(Reply::text(404, "ERROR: Repository not found.")),
        };
        if to_push {
            return Some(match writable {
                true => Reply::text(200, namespace),
                false => Reply::text(
                    403,
                    format!("ERROR: Permission to {name}.git denied to {OPERATOR}."),
                ),
            });
        }
        let (record, fault) = self.arrive(Op::Fetch, format!("fetch {name}"), Value::Null);
        let reply = match fault {
            Some(Fault::Hang | Fault::KillBefore) => return None,
            Some(Fault::BadGateway | Fault::LoseReply) => {
                Reply::text(502, "Connection reset by peer")
            }
            Some(Fault::Refuse(status, message)) => Reply::text(status, message),
            _ => Reply::text(200, namespace),
        };
        self.emit(Event::After(Op::Fetch));
        self.kill_after(fault);
        self.traffic.records[record].status = Some(reply.status);
        Some(reply)
    }

    /// Answers the pre-receive hook of the `git receive-pack` with this process id.
    pub(crate) fn receive(&mut self, updates: Vec<Update>, receiver: u32) -> Option<Reply> {
        let op = match updates.iter().find(|update| !update.is_claim()) {
            None => Op::Claim,
            Some(Update { new: None, .. }) => Op::DeleteBranch,
            Some(_) => Op::Push,
        };
        let describe = |update: &Update| {
            format!(" {:.7}:{}", update.new.as_deref().unwrap_or(""), update.name)
        };
        let line = format!("push{}", updates.iter().map(describe).collect::<String>());
        if updates.iter().any(|update| update.branch().is_none() && !update.is_claim()) {
            self.breach(Breach::Unmodelled, &line);
        }
        let (record, fault) = self.arrive(op, line, Value::Null);
        let reply = match fault {
            Some(Fault::Hang | Fault::KillBefore) => return None,
            Some(Fault::BadGateway) => Reply::bad_gateway(),
            Some(Fault::Refuse(_, message)) => Reply::text(403, message),
            _ if !updates.iter().all(|update| self.may_update(update)) => {
                Reply::text(403, "permission denied")
            }
            _ => Reply::text(200, ""),
        };
        if reply.status == 200 {
            if matches!(fault, Some(Fault::LoseReply | Fault::KillAfter)) {
                self.cut_off_once_committed(receiver);
            }
            updates.into_iter().for_each(|update| self.announce(update, op, fault));
        }
        self.traffic.records[record].status = Some(reply.status);
        Some(reply)
    }

    /// In a fork, a maintainer may only push to the branches of pull requests that allow it.
    fn may_update(&self, update: &Update) -> bool {
        let mut open =
            self.pulls.values().filter(|pull| pull.is_open() && pull.maintainer_can_modify);
        !update.name.starts_with("refs/namespaces/")
            || open.any(|pull| update.branch().as_ref() == Some(&pull.branch))
    }

    /// This is the only hook that runs after the refs have moved and before the pusher hears of it.
    fn cut_off_once_committed(&self, receiver: u32) {
        let hook = self.bare.folder.join("hooks/reference-transaction");
        let script = format!(
            "#!/bin/sh\ncat >/dev/null\n[ \"$1 $PPID\" != 'committed {receiver}' ] || kill -9 $PPID\n"
        );
        std::fs::write(&hook, script).unwrap();
        std::fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
    }
}
