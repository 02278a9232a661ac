//! Messages and one line of progress, on standard error.

use std::convert::Infallible;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::api::Monitor;
use crate::api::console::{Console, MessageKind};

const REDRAW_EVERY: Duration = Duration::from_millis(250);
/// The time between lines of progress where a line cannot be redrawn, as in a log file.
const LOG_EVERY: Duration = Duration::from_secs(30);

/// A console that prints on standard error.
pub fn console() -> Console {
    let is_terminal = std::io::stderr().is_terminal();
    let (mut bar, mut logged) = (None::<ProgressBar>, Instant::now());
    let print = |line: &str| drop(writeln!(std::io::stderr(), "{line}"));
    Console::new(move |kind, line| {
        if kind != MessageKind::Progress || line.is_empty() {
            bar.take().inspect(ProgressBar::finish_and_clear);
        }
        match kind {
            MessageKind::Info => print(&line),
            MessageKind::Warning => print(&format!("warning: {line}")),
            MessageKind::Progress if line.is_empty() => {}
            MessageKind::Progress if is_terminal => {
                let bar = bar.get_or_insert_with(spinner);
                bar.set_message(line);
                bar.tick();
            }
            MessageKind::Progress if logged.elapsed() >= LOG_EVERY => {
                logged = Instant::now();
                print(&line);
            }
            MessageKind::Progress => {}
        }
    })
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("a valid template");
    ProgressBar::no_length().with_style(style)
}

/// Runs `work`, and meanwhile shows the progress of `monitor`.
pub async fn with_progress<T>(
    work: impl Future<Output = T>,
    monitor: &Monitor,
    console: &Console,
) -> T {
    let redraw = async || -> Infallible {
        loop {
            tokio::time::sleep(REDRAW_EVERY).await;
            monitor.progress().inspect(|progress| console.progress(progress));
        }
    };
    tokio::select! {
        done = work => done,
        never = redraw() => match never {},
    }
}
