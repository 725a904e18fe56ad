//! An unreliable GitHub: outages, rate limits, lost replies and reads that lag.

use std::time::Duration;

use fake_gh::Outcome::Fail;
use fake_gh::*;

use crate::{BREAK, MEND};

scenarios![
    an_outage_of_the_api_is_ridden_out_aloud,
    an_outage_of_git_is_ridden_out,
    an_outage_that_lasts_ends_the_run,
    calls_that_hang_are_cut_off,
    an_outage_of_comments_alone_does_not_stop_the_watch,
    a_good_token_that_is_rejected_for_a_moment_is_tried_again,
    the_users_shell_cannot_disturb_gh_or_git,
    both_rate_limits_are_obeyed,
    one_rate_limit_quiets_all_runs,
    no_write_is_repeated_after_a_lost_reply,
    a_write_that_never_arrived_is_sent_again,
    a_draft_is_marked_ready_once_after_a_lost_reply,
    a_failing_later_page_is_never_left_out,
    a_pull_request_that_shows_an_old_head_is_waited_for,
    what_was_just_pushed_or_opened_may_not_be_found_yet,
    a_pull_request_may_still_read_as_a_draft,
    a_draft_that_is_closed_as_it_is_marked_ready_ends_the_run,
    a_run_that_is_slow_to_read_as_ended_is_rerun_all_the_same,
    a_renamed_repository_is_followed,
];

const MOMENT: Duration = Duration::from_millis(300);

/// Opens #254 as a draft whose CI has passed.
fn green_draft(s: &Stage) -> &Stage {
    s.repository([ci(&["test"])]).hub().in_the_past(|hub| {
        hub.push("topic", &[("topic.txt", "")]);
        hub.open_pull_as(COLLEAGUE, "topic", MAIN, "", true);
    });
    s
}

fn an_outage_of_the_api_is_ridden_out_aloud(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().on(Event::After(Op::OpenPull), |hub| {
        hub.fault(Select::Api, Fault::BadGateway).times(12);
    });
    s.run("merge-run 253").merged().says("GitHub is not answering");
}

fn an_outage_of_git_is_ridden_out(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().fault(Op::Fetch, Fault::BadGateway).at(2).times(3);
    s.hub().fault(Op::Push, Fault::BadGateway).times(2);
    s.run("merge-run 253").merged();
}

fn an_outage_that_lasts_ends_the_run(s: &Stage) {
    s.repository([ci(&["test"])]).set("github.outage = '300ms'");
    s.hub().on(Event::After(Op::OpenPull), |hub| {
        hub.fault(Select::Api, Fault::BadGateway).always();
    });
    s.run("merge-run 253").failed("does not answer");
    assert!(s.hub().requests(Op::MakeDraft).len() <= 3, "the ending waited it out again");
}

fn calls_that_hang_are_cut_off(s: &Stage) {
    s.repository([ci(&["test"])]).set("github.timeout = '1s'");
    s.hub().fault(Op::Fetch, Fault::Hang);
    s.hub().fault(Op::Look, Fault::Hang).at(2);
    s.run("run 253").ready();
}

fn an_outage_of_comments_alone_does_not_stop_the_watch(s: &Stage) {
    s.repository([ci(&["test"])]).set("github.timeout = '1s'");
    s.hub().fault(Op::Comment, Fault::BadGateway).always();
    s.hub().on(Event::After(Op::Merge), Hub::mend);
    s.run("merge-run 253").merged();
    assert_eq!(s.hub().comments_on(254).len(), 1);
}

fn a_good_token_that_is_rejected_for_a_moment_is_tried_again(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().fault(Op::OpenPull, Fault::Refuse(401, "Bad credentials")).times(2);
    s.run("run 253").ready();
}

fn the_users_shell_cannot_disturb_gh_or_git(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.env("CLICOLOR_FORCE", "1").env("GH_FORCE_TTY", "80").env("GH_DEBUG", "api");
    s.env("GH_REPO", "other/things").env("GIT_DIR", s.path("nowhere")).env("GIT_TRACE", "1");
    s.run("merge-run 253").merged();
}

fn both_rate_limits_are_obeyed(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().fault(Op::OpenPull, Fault::RateLimit(MOMENT));
    s.hub().fault(Op::Merge, Fault::QuotaSpent(MOMENT));
    s.run("merge-run 253").merged().says("rate limit");
    s.saw(Op::OpenPull, 2).saw(Op::Merge, 2);
}

fn one_rate_limit_quiets_all_runs(s: &Stage) {
    s.repository([ci(&["test"])]);
    for title in ["Count", "Weigh"] {
        s.hub().file_ticket(ISSUE, title, &[]);
    }
    s.hub().fault(Op::OpenPull, Fault::RateLimit(MOMENT));
    let ending = s.run("run 253").ready();
    assert_eq!(ending.stderr.matches("rate limit").count(), 1);
    s.saw(Op::Merge, 2).expect(&[Op::DeleteBranch, Op::CloseIssue]);
}

fn no_write_is_repeated_after_a_lost_reply(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail]);
    let once = [Op::Push, Op::OpenPull, Op::Comment, Op::Rerun, Op::Merge, Op::DeleteBranch];
    for op in once.into_iter().chain([Op::Claim]) {
        s.hub().fault(op, Fault::LoseReply);
    }
    s.run("merge-run 253").merged();
    for op in once {
        s.saw(op, 1);
    }
}

fn a_write_that_never_arrived_is_sent_again(s: &Stage) {
    s.repository([ci(&["test"])]).set("ci.rerun_wait = '100ms'");
    s.hub().lags.rerun = Wait::None;
    s.hub().script("test", [Fail]);
    let twice = [Op::OpenPull, Op::Comment, Op::Rerun, Op::Merge];
    for op in twice {
        s.hub().fault(op, Fault::BadGateway);
    }
    s.run("merge-run 253").merged();
    for op in twice {
        s.saw(op, 2);
    }
}

fn a_draft_is_marked_ready_once_after_a_lost_reply(s: &Stage) {
    green_draft(s).hub().fault(Op::MarkReady, Fault::LoseReply);
    s.run("repair 254 --merge").merged();
    s.saw(Op::MarkReady, 1);
}

fn a_failing_later_page_is_never_left_out(s: &Stage) {
    s.repository([Workflow::new("CI", (0..120).map(|n| job(&format!("job-{n}"))))]);
    s.agent("implement", "mkdir bugs; touch bugs/job-119 widget.txt").agent("ci-fix", "rm -r bugs");
    s.hub().on(Event::Finished("job-119"), |hub| {
        hub.fault("on CheckSuite", Fault::BadGateway).times(3);
    });
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement", "ci-fix"]);
}

fn a_pull_request_that_shows_an_old_head_is_waited_for(s: &Stage) {
    s.repository([ci(&["test"])]).agent("implement", BREAK).agent("ci-fix", MEND);
    s.hub().lags.head = Wait::Reads(6);
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement", "ci-fix"]);
}

fn what_was_just_pushed_or_opened_may_not_be_found_yet(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().fault(Op::OpenPull, Fault::Refuse(422, "No commits between the branches")).times(2);
    s.hub()
        .fault("pullRequest(", Fault::Refuse(404, "Could not resolve to a PullRequest"))
        .times(2);
    s.run("run 253").ready();
}

fn a_pull_request_may_still_read_as_a_draft(s: &Stage) {
    green_draft(s).hub().on(Event::After(Op::MarkReady), |hub| {
        hub.pull(254).draft = true;
        hub.after(Wait::Reads(3), |hub| hub.pull(254).draft = false);
    });
    s.run("repair 254 --merge").merged();
}

fn a_draft_that_is_closed_as_it_is_marked_ready_ends_the_run(s: &Stage) {
    green_draft(s).hub().on(Event::Before(Op::MarkReady), |hub| hub.close_pull(254));
    s.run("repair 254 --merge").says("closed the pull request");
    s.saw(Op::MarkReady, 1).expect(&[Op::Comment]);
}

fn a_run_that_is_slow_to_read_as_ended_is_rerun_all_the_same(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail]);
    s.hub().fault(Op::Rerun, Fault::Refuse(403, "This workflow is already running"));
    s.run("run 253").ready();
    s.saw(Op::Rerun, 2);
}

fn a_renamed_repository_is_followed(s: &Stage) {
    s.repository([ci(&["test"])]).hub().renamed = true;
    s.run("merge-run 253").merged();
}
