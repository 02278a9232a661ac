//! Where messages go: those of the commands, those that the library logs, and one line of progress.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::{Dispatch, Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::print::{harmless, to_stdout};
use crate::error::Result;
use crate::hub::DOWNLOAD_TARGET;
use crate::secrets::redact;

/// Smaller files arrive before a line could be read.
const SHOWN_DOWNLOAD_BYTES: u64 = 8 << 20;
/// Where a line cannot be redrawn, as in a log file.
const PROGRESS_EVERY: Duration = Duration::from_secs(30);

/// What a console that does not print keeps for its host.
pub enum Message {
    /// A result, which would go to standard output.
    Output(String),
    /// A line for standard error.
    Info(String),
    /// The same, of something that is wrong.
    Warning(String),
    /// In place of the last one.
    Progress(String),
}

#[derive(Clone)]
pub struct Console(Arc<Mutex<State>>);

struct State {
    screen: Screen,
    download: String,
    /// Hashes of the warnings shown. Several functions and parts can meet the same bad file.
    warned: HashSet<u64>,
}

enum Screen {
    Terminal(Option<ProgressBar>),
    Log { last_progress: Instant },
    Host(Vec<Message>),
}

impl Console {
    pub fn on_stderr() -> Self {
        Self::new(match std::io::stderr().is_terminal() {
            true => Screen::Terminal(None),
            false => Screen::Log { last_progress: Instant::now() },
        })
    }

    /// One whose messages wait to be [taken](Self::take).
    pub fn for_host() -> Self {
        Self::new(Screen::Host(Vec::new()))
    }

    fn new(screen: Screen) -> Self {
        let state = State { screen, download: String::new(), warned: HashSet::new() };
        Self(Arc::new(Mutex::new(state)))
    }

    /// What passes the library's messages on to it.
    pub fn listener(&self) -> Dispatch {
        tracing_subscriber::registry().with(self.clone()).into()
    }

    /// Has it get all messages that no thread's own listener does.
    pub fn install(self) -> Self {
        // A program that embeds the command may have a subscriber of its own.
        let _ = tracing::dispatcher::set_global_default(self.listener());
        self
    }

    pub fn say(&self, line: impl Display) {
        self.0.lock().screen.put(Message::Info(line.to_string()));
    }

    pub fn progress(&self, line: impl Display) {
        self.0.lock().screen.put(Message::Progress(line.to_string()));
    }

    /// Shows a result.
    pub fn show(&self, text: String) -> Result<()> {
        match &mut self.0.lock().screen {
            Screen::Host(messages) => messages.push(Message::Output(text)),
            _ => to_stdout(&text)?,
        }
        Ok(())
    }

    pub fn take(&self) -> Vec<Message> {
        match &mut self.0.lock().screen {
            Screen::Host(messages) => std::mem::take(messages),
            _ => Vec::new(),
        }
    }

    /// Lets warnings that have been shown be shown again.
    pub fn forget_warnings(&self) {
        self.0.lock().warned.clear();
    }
}

impl Screen {
    fn put(&mut self, mut message: Message) {
        let (Message::Output(text)
        | Message::Info(text)
        | Message::Warning(text)
        | Message::Progress(text)) = &mut message;
        *text = harmless(&redact(text));
        let print = |line: &str| drop(writeln!(std::io::stderr(), "{line}"));
        match (self, message) {
            (Self::Host(messages), message) => {
                messages.pop_if(|last| matches!(last, Message::Progress(_)));
                messages.push(message);
            }
            (Self::Terminal(bar), Message::Progress(line)) => {
                let bar = bar.get_or_insert_with(|| {
                    let style = ProgressStyle::with_template("{spinner} {wide_msg}");
                    ProgressBar::no_length()
                        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
                });
                bar.set_message(line);
                bar.tick();
            }
            (Self::Log { last_progress }, Message::Progress(line)) => {
                if last_progress.elapsed() >= PROGRESS_EVERY {
                    *last_progress = Instant::now();
                    print(&line);
                }
            }
            (screen, Message::Warning(line)) => {
                screen.put(Message::Info(format!("warning: {line}")))
            }
            (screen, Message::Info(line) | Message::Output(line)) => {
                if let Self::Terminal(bar) = screen {
                    bar.take().inspect(ProgressBar::finish_and_clear);
                }
                print(&line);
            }
        }
    }
}

impl State {
    fn show_download(&mut self, Fields { text: file, done, total }: Fields) {
        if total < SHOWN_DOWNLOAD_BYTES {
            return;
        }
        let (is_whole, [done, total]) = (done >= total, [done, total].map(HumanBytes));
        if self.download != file {
            self.screen.put(Message::Info(format!("fetching {file}, {total} (first use only)")));
            self.download = file;
        }
        match (&mut self.screen, is_whole) {
            (Screen::Terminal(bar), true) => {
                drop(bar.take().inspect(ProgressBar::finish_and_clear))
            }
            (screen, _) => screen.put(Message::Progress(format!("{done} of {total}"))),
        }
    }
}

impl<S: Subscriber> Layer<S> for Console {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with("earrow") && *metadata.level() <= Level::INFO
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let mut state = self.0.lock();
        let hash = twox_hash::XxHash3_64::oneshot(fields.text.as_bytes());
        match (event.metadata().target(), *event.metadata().level()) {
            (DOWNLOAD_TARGET, _) => state.show_download(fields),
            (_, Level::INFO) => state.screen.put(Message::Info(fields.text)),
            _ if state.warned.insert(hash) => state.screen.put(Message::Warning(fields.text)),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Fields {
    /// The message, or the name of the file being downloaded.
    text: String,
    done: u64,
    total: u64,
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        *if field.name() == "done" { &mut self.done } else { &mut self.total } = value;
    }

    fn record_str(&mut self, _: &Field, value: &str) {
        self.text = value.into();
    }

    fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
        self.text = format!("{value:?}");
    }
}
