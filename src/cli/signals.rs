//! Ctrl-C and SIGTERM, for a command that has work to save before it leaves.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::stderr::with_progress;
use crate::api::Monitor;
use crate::api::console::Console;
use crate::error::{ErrorKind, Result};

/// The time to commit in after a signal. Batch systems mostly allow 30 s between SIGTERM and the kill.
const GRACE: Duration = Duration::from_secs(20);
/// The exit statuses by which a shell reports a process that a signal has ended.
const INTERRUPTED: u8 = 128 + 2;
const TERMINATED: u8 = 128 + 15;

/// The exit status that the signal calls for, once one has come.
pub struct Signals(Arc<AtomicU8>);

impl Signals {
    /// The first signal cancels `stop`. The process ends at the second, after the grace, or at once
    /// unless `has_work`. The listener has a thread of its own, since all others may be blocked.
    pub fn listen(
        stop: CancellationToken,
        console: Console,
        has_work: impl Fn() -> bool + Send + 'static,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (status, entered) = (Arc::new(AtomicU8::new(0)), runtime.enter());
        let (mut source, noted) = (SignalStreams::new()?, Arc::clone(&status));
        drop(entered);
        std::thread::spawn(move || {
            let status = runtime.block_on(async {
                let status = source.next().await;
                noted.store(status, Ordering::SeqCst);
                if has_work() {
                    console.say("stopping; a second signal ends it at once");
                    stop.cancel();
                    let _ = tokio::time::timeout(GRACE, source.next()).await;
                }
                status
            });
            exit_now(status)
        });
        Ok(Self(status))
    }

    /// Ends the process if a signal has come.
    pub fn exit_if_received(&self) {
        match self.0.load(Ordering::SeqCst) {
            0 => {}
            status => exit_now(status),
        }
    }
}

/// Ends the process at once. An ordinary exit would either wait for the models' threads, or tear ONNX
/// Runtime down under them.
fn exit_now(status: u8) -> ! {
    // SAFETY: it only ends the process, which is never worse than a kill, and a job survives those.
    unsafe { libc::_exit(status.into()) }
}

#[cfg(unix)]
struct SignalStreams([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl SignalStreams {
    fn new() -> Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) -> u8 {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => INTERRUPTED,
            _ = terminate.recv() => TERMINATED,
        }
    }
}

#[cfg(windows)]
struct SignalStreams(tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlClose);

#[cfg(windows)]
impl SignalStreams {
    fn new() -> Result<Self> {
        Ok(Self(tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?))
    }

    async fn next(&mut self) -> u8 {
        tokio::select! {
            _ = self.0.recv() => INTERRUPTED,
            _ = self.1.recv() => TERMINATED,
        }
    }
}

/// Runs `work`, which `monitor` follows, and shows its progress. A signal stops it, and then ends the process.
pub async fn stoppable<T>(
    work: impl Future<Output = Result<T>>,
    monitor: &Monitor,
    console: &Console,
) -> Result<T> {
    let (stop, watched) = (monitor.stop_token().clone(), monitor.clone());
    let signals = Signals::listen(stop, console.clone(), move || watched.progress().is_some())?;
    let done = with_progress(work, monitor, console).await;
    if done.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {
        signals.exit_if_received();
    }
    done
}
