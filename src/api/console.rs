//! Turns what the library logs into the messages that a front end shows.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::sync::Arc;

use indicatif::HumanBytes;
use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::{Dispatch, Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::download::DOWNLOAD_TARGET;
use crate::report::text::printable;

/// Smaller files arrive before a line could be read.
const SHOWN_DOWNLOAD_BYTES: u64 = 8 << 20;

/// How a message is to be shown.
#[derive(Clone, Copy, PartialEq)]
pub enum MessageKind {
    /// A line that stays.
    Info,
    /// A line about something that is wrong.
    Warning,
    /// A line that replaces the last line of progress. An empty one erases it.
    Progress,
}

/// A `tracing` layer that passes earrow's events on as lines that are safe to print.
#[derive(Clone)]
pub struct Console(Arc<Mutex<ConsoleState>>);

struct ConsoleState {
    sink: Box<dyn FnMut(MessageKind, String) + Send>,
    /// The file whose download was last announced.
    download: String,
    /// Hashes of the warnings shown. Several functions and parts can meet the same bad file.
    warned: HashSet<u64>,
}

impl Console {
    pub fn new(sink: impl FnMut(MessageKind, String) + Send + 'static) -> Self {
        let (sink, download, warned) = (Box::new(sink), String::new(), HashSet::new());
        Self(Arc::new(Mutex::new(ConsoleState { sink, download, warned })))
    }

    /// A subscriber that sends the library's events to this console.
    pub fn subscriber(&self) -> Dispatch {
        tracing_subscriber::registry().with(self.clone()).into()
    }

    /// Makes this console the process's default subscriber, unless the program has set another.
    pub fn install(self) -> Self {
        let _ = tracing::dispatcher::set_global_default(self.subscriber());
        self
    }

    pub fn say(&self, line: impl Display) {
        self.0.lock().put(MessageKind::Info, line);
    }

    pub fn progress(&self, line: impl Display) {
        self.0.lock().put(MessageKind::Progress, line);
    }

    /// Lets warnings that have been shown be shown again.
    pub fn forget_warnings(&self) {
        self.0.lock().warned.clear();
    }
}

impl ConsoleState {
    fn put(&mut self, kind: MessageKind, line: impl Display) {
        (self.sink)(kind, printable(&line.to_string()));
    }

    fn show_download(&mut self, EventFields { text: file, done, total }: EventFields) {
        if total < SHOWN_DOWNLOAD_BYTES {
            return;
        }
        let (is_whole, [done, total]) = (done >= total, [done, total].map(HumanBytes));
        if self.download != file {
            self.put(MessageKind::Info, format_args!("fetching {file}, {total} (first use only)"));
            self.download = file;
        }
        let line = if is_whole { String::new() } else { format!("{done} of {total}") };
        self.put(MessageKind::Progress, line);
    }
}

impl<S: Subscriber> Layer<S> for Console {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with("earrow") && *metadata.level() <= Level::INFO
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = EventFields::default();
        event.record(&mut fields);
        let mut state = self.0.lock();
        let hash = twox_hash::XxHash3_64::oneshot(fields.text.as_bytes());
        match (event.metadata().target(), *event.metadata().level()) {
            (DOWNLOAD_TARGET, _) => state.show_download(fields),
            (_, Level::INFO) => state.put(MessageKind::Info, fields.text),
            _ if state.warned.insert(hash) => state.put(MessageKind::Warning, fields.text),
            _ => {}
        }
    }
}

#[derive(Default)]
struct EventFields {
    /// The message, or the name of the file being downloaded.
    text: String,
    done: u64,
    total: u64,
}

impl Visit for EventFields {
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
