//! Standard error: messages from the library, and progress lines that they do not garble.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::io::{IsTerminal, Write};
use std::sync::Arc;

use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::models::DOWNLOAD_TARGET;

/// Smaller files arrive before a bar could be read.
const SHOWN_DOWNLOAD_BYTES: u64 = 8 << 20;

#[derive(Clone, Default)]
pub struct Console {
    bars: MultiProgress,
    download: Arc<Mutex<Option<(String, ProgressBar)>>>,
    /// Hashes of the warnings shown. Several functions and parts can meet the same bad file.
    warned: Arc<Mutex<HashSet<u64>>>,
}

impl Console {
    /// A console that also shows what the library logs.
    pub fn install() -> Self {
        let console = Self::default();
        // A program that embeds the command may have a subscriber of its own.
        let _ = tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(console.clone()),
        );
        console
    }

    pub fn is_terminal(&self) -> bool {
        std::io::stderr().is_terminal()
    }

    pub fn say(&self, line: impl Display) {
        // Names come from corpora, and must not be able to steer the terminal.
        let line = line
            .to_string()
            .replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{FFFD}");
        let _ = self.bars.suspend(|| writeln!(std::io::stderr(), "{line}"));
    }

    /// Lets warnings that have been shown be shown again.
    pub fn forget_warnings(&self) {
        self.warned.lock().clear();
    }

    /// A line that is redrawn in place, and shown only on a terminal.
    pub fn bar(&self, template: &str) -> ProgressBar {
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        self.bars.add(
            ProgressBar::no_length()
                .with_style(style)
                .with_finish(indicatif::ProgressFinish::AndClear),
        )
    }

    fn show_download(&self, Fields { text: file, done, total }: Fields) {
        let mut download = self.download.lock();
        if total >= SHOWN_DOWNLOAD_BYTES
            && download.as_ref().is_none_or(|(shown, _)| *shown != file)
        {
            self.say(format_args!("fetching {file}, {} (first use only)", HumanBytes(total)));
            *download =
                Some((file.clone(), self.bar("{wide_bar} {bytes}/{total_bytes}, {eta} left")));
        }
        if let Some((_, bar)) = download.as_ref().filter(|(shown, _)| *shown == file) {
            bar.set_length(total);
            bar.set_position(done);
            if done >= total {
                bar.finish_and_clear();
            }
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
        match (event.metadata().target(), *event.metadata().level()) {
            (DOWNLOAD_TARGET, _) => self.show_download(fields),
            (_, Level::INFO) => self.say(fields.text),
            _ if self
                .warned
                .lock()
                .insert(twox_hash::XxHash3_64::oneshot(fields.text.as_bytes())) =>
            {
                self.say(format_args!("warning: {}", fields.text))
            }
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
