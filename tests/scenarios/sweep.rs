//! `sweep`.

use fake_gh::*;

scenarios![a_dead_runs_verdict_is_flagged_once, only_a_writers_latest_verdict_on_the_head_counts];

fn a_dead_runs_verdict_is_flagged_once(s: &Stage) {
    s.repository([ci(&["test"])]).hub().hold("test");
    let running = s.start("run 253");
    running.until(|hub| hub.comments.len() == 1).signal(Signal::KILL).wait().killed();
    s.env("XDG_STATE_HOME", s.path("other-state")).env("GITHUB_ACTIONS", "true");
    assert_eq!(s.run("sweep").exited(0).stdout, "");

    s.hub().release("test");
    s.hub().settle();
    for _ in 0..2 {
        assert!(s.run("sweep").exited(0).stdout.starts_with("::warning::#254 "));
    }
    let comments = s.hub().comments_on(254);
    assert_eq!(comments.len(), 2);
    assert!(comments[0].starts_with("[ci] running") && comments[1].starts_with("[ci-sweep]"));
}

fn only_a_writers_latest_verdict_on_the_head_counts(s: &Stage) {
    s.repository([ci(&["test"])]);
    for (branch, comments) in [
        ("stale", [(COLLEAGUE, "[ci] running @HEAD"), (STRANGER, "[ci] green @HEAD")]),
        ("forged", [(STRANGER, "[ci] running @HEAD"), (READER, "[ci] running @HEAD")]),
        ("settled", [(COLLEAGUE, "[ci] running @HEAD"), (COLLEAGUE, "[ci] green @HEAD")]),
        ("moved", [(COLLEAGUE, "[ci] running @HEAD"), (COLLEAGUE, "[ci] running @0000000")]),
    ] {
        s.hub().in_the_past(|hub| {
            let head = hub.push(branch, &[(branch, "")]);
            let pull = hub.open_pull(branch, "");
            for (who, body) in comments {
                hub.comment(pull, who, &body.replace("HEAD", &head[..7]));
            }
        });
    }
    let url = "https://github.com/acme/widgets/pull/254\n";
    assert_eq!(s.run("sweep").exited(0).says("1 of 4").stdout, url);
    s.saw(Op::Comment, 1);
}
