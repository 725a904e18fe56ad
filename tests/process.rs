//! Commands: their output, their deadlines, and the end of all that they start.

#[path = "agents/world.rs"]
mod world;

use std::ops::ControlFlow;
use std::time::Duration;

use thirdshift::process::{Command, End, LaunchError, Stop, StopSignal, terminate};
use world::{Tree, World, sh, until};

fn both(command: Command) -> [Command; 2] {
    [command.clone(), command.supervised()]
}

#[tokio::test]
async fn input_output_and_status_pass_through() {
    let input = vec![b'x'; 500_000];
    for command in both(Command::shell("cat; echo \" $WORD \" >&2; exit 3")) {
        let output = command.env("WORD", "a b").stdin(input.clone()).output().await.unwrap();
        assert_eq!((output.end, output.stderr_text()), (End::Exited(3), "a b".into()));
        assert!(output.stdout == input);
    }
    for command in both(Command::shell("cat; kill -TERM $$")) {
        assert_eq!(command.output().await.unwrap().end, End::Signalled(15));
    }
}

#[tokio::test]
async fn a_missing_program_is_told_from_a_missing_folder() {
    for command in both(Command::new("no-such-program")) {
        assert!(matches!(command.output().await, Err(LaunchError::NotFound { .. })));
    }
    let error = Command::shell(":").cwd("/no/such/folder").output().await.unwrap_err();
    assert!(error.to_string().contains("/no/such/folder does not exist"));
}

#[tokio::test]
async fn deadlines_and_readers_end_a_command() {
    let brief = Duration::from_millis(200);
    for command in both(Command::new("sleep").arg("300")) {
        assert_eq!(command.clone().deadline(brief).output().await.unwrap().end, End::TimedOut);
        assert_eq!(command.idle_deadline(brief).output().await.unwrap().end, End::Idle);
    }
    for command in both(Command::new("yes")) {
        let flood = command.clone().deadline(brief).stream(|_, _| ControlFlow::Continue(()));
        assert_eq!(flood.await.unwrap(), End::TimedOut);
        assert_eq!(command.stream(|_, _| ControlFlow::Break(())).await.unwrap(), End::Abandoned);
    }
}

#[tokio::test]
async fn a_plain_command_keeps_its_daemon_and_does_not_wait_for_it() {
    let output = Command::shell("sleep 300 & echo $!").output().await.unwrap();
    terminate(output.stdout_text().parse().unwrap()).unwrap();
}

#[tokio::test]
async fn a_dropped_command_is_asked_first() {
    let script = "trap 'rm lock; exit' TERM; : >lock; while :; do sleep 0.05; done";
    for command in both(Command::shell(script)) {
        let folder = tempfile::tempdir().unwrap();
        let lock = folder.path().join("lock");
        tokio::select! {
            _ = command.cwd(&folder).output() => panic!("it ended by itself"),
            () = until("the lock", || lock.exists()) => {}
        }
        until("the lock go", || !lock.exists()).await;
    }
}

#[tokio::test]
async fn only_the_tail_of_a_long_log_is_kept() {
    let command = Command::shell("head -c 50000000 /dev/zero; echo end").supervised();
    let output = command.output().await.unwrap();
    assert!(output.stdout.len() == 1 << 20 && output.stdout.ends_with(b"end\n"));
}

#[tokio::test]
async fn nothing_starts_after_a_stop() {
    let stop = Stop::default();
    stop.request(StopSignal::Interrupt);
    let output = Command::shell("echo ran").stop_on(&stop).output().await.unwrap();
    assert_eq!((output.end, output.stdout.len()), (End::Stopped, 0));
}

#[tokio::test]
async fn the_first_signal_names_the_stop_and_the_second_hurries_it() {
    let Some(world) = world::enter(&[]) else {
        return;
    };
    let stop = Stop::on_signals().unwrap();
    sh(&world.root, "kill -INT $PPID");
    assert_eq!(stop.wait().await, StopSignal::Interrupt);
    terminate(std::process::id()).unwrap();
    stop.wait_urgent().await;
    assert_eq!(stop.requested(), Some(StopSignal::Interrupt));
}

#[tokio::test]
async fn without_credentials_there_is_no_token_and_no_push() {
    let variables = [("GH_TOKEN", "dummy-token"), ("COPY", "a dummy-token"), ("KEPT", "yes")];
    let Some(world) = world::enter(&variables) else {
        return;
    };
    let checkout = world.checkout();
    let run =
        |script| Command::shell(script).cwd(&checkout.worktree).without_credentials().output();

    let env = run("env").await.unwrap().stdout_text();
    assert!(!env.contains("dummy-token") && env.contains("KEPT=yes"));
    for setup in [":", "git config remote.origin.pushurl \"$TEST_WORLD/./origin.git\""] {
        sh(&world.clone, setup);
        let push = run("git push origin HEAD").await.unwrap();
        assert!(push.stderr_text().contains("only-thirdshift-pushes"), "{push:?}");
    }
    let own = "git fetch origin && git init --bare ../own.git && git push ../own.git HEAD";
    assert!(run(own).await.unwrap().success());
}

#[cfg(target_os = "linux")]
mod trees {
    use super::*;

    const DEAF: &str = "trap \"\" TERM";

    fn tree() -> (tempfile::TempDir, Tree) {
        let folder = tempfile::tempdir().unwrap();
        let tree = Tree(folder.path().join("tree"));
        (folder, tree)
    }

    #[tokio::test]
    async fn what_a_finished_command_left_is_ended() {
        let (_folder, tree) = tree();
        let output = Command::shell(tree.start(DEAF)).supervised().output().await.unwrap();
        assert!(output.success() && !tree.is_alive());
    }

    #[tokio::test]
    async fn a_stop_ends_one_tree_and_a_drop_the_other() {
        let ((_a, stopped), (_b, dropped)) = (tree(), tree());
        let stop = Stop::default();
        let hang = |tree: &Tree| Command::shell(tree.start(DEAF) + "sleep 300").supervised();
        let first = async {
            let request = async {
                stopped.started().await;
                dropped.started().await;
                stop.request(StopSignal::Interrupt);
            };
            tokio::join!(hang(&stopped).stop_on(&stop).output(), request).0
        };
        tokio::select! {
            _ = hang(&dropped).output() => panic!("the other tree was touched"),
            output = first => assert_eq!(output.unwrap().end, End::Stopped),
        }
        assert!(!stopped.is_alive());
        dropped.ended().await;
    }

    #[tokio::test]
    async fn the_tree_ends_when_its_driver_is_killed() {
        if let Some(world) = world::entered() {
            let script = Tree(world.root.join("tree")).start(DEAF) + "sleep 300";
            Command::shell(script).supervised().output().await.unwrap();
            return;
        }
        let (folder, tree) = tree();
        let mut test = World::at(folder.path().into()).this_test();
        let mut driver = test.stdout(std::process::Stdio::null()).spawn().unwrap();
        tree.started().await;
        driver.kill().unwrap();
        driver.wait().unwrap();
        tree.ended().await;
    }
}
