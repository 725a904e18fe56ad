//! Telling others that a Run has ended. Nothing here changes its outcome.

use std::io::Write;

use super::summary::Summary;
use crate::patience::interruptible;
use crate::process::Command;
use crate::run::context::Context;
use crate::run::haste::unless_hurried;
use crate::text;

pub async fn notify(context: &Context, summary: &Summary) {
    if let Err(error) = write_step_summary(summary) {
        context.terminal.say(&format!("Could not write the step summary: {error}"));
    }
    let settings = &context.latest_settings().notify;
    let Some(script) = &settings.command else { return };
    let document = serde_json::json!(summary).to_string() + "\n";
    let command = Command::shell(script).stdin(document).deadline(settings.timeout);
    let told = async { Ok(interruptible(command, &context.stop).output().await?) };
    let failure = match unless_hurried(&context.stop, told).await {
        Ok(output) if output.success() => return,
        // What it prints may hold a webhook's address.
        Ok(output) => {
            format!("{}: {}", output.end, text::clip(&text::redact(&output.stderr_text()), 300))
        }
        Err(error) => format!("failed: {error}"),
    };
    context.terminal.announce(&format!("warning: notify.command {failure}"));
}

/// On a GitHub Actions runner.
fn write_step_summary(summary: &Summary) -> std::io::Result<()> {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let mut file = std::fs::OpenOptions::new().create(true).append(true).open(path)?;
    let link = summary.account.pull_request.as_deref().unwrap_or_default();
    writeln!(
        file,
        "### thirdshift: {}\n\n{link}\n\n{}\n",
        summary.outcome,
        text::fenced(&text::for_terminal(&summary.told()))
    )
}
