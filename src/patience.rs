//! How long earrow waits for a server: one that is silent, and one that asks it to slow down.

use std::sync::LazyLock;
use std::time::Duration;

use http::{HeaderMap, StatusCode};

use crate::error::{Error, ErrorKind, Result};

/// How long a reply may stall. A whole transfer has no limit, because it goes at its reader's pace.
pub static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    let seconds = std::env::var("EARROW_STORE_TIMEOUT").ok().and_then(|text| text.parse().ok());
    Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(300))
});

/// How long to wait for a throttling server that does not say when to come back. It may just be down.
const WITHOUT_ADVICE: Duration = Duration::from_secs(45);
/// The shortest and the longest pause between tries, where the server advises no longer one.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(5)];

/// The error for a reply that has stalled for longer than [`PATIENCE`].
pub fn stalled() -> Error {
    Error::new(ErrorKind::Io, format_args!("no reply for {} s", PATIENCE.as_secs()))
}

/// The waiting that one request has done for a server that throttles it.
#[derive(Default)]
pub struct Throttling {
    waited: Duration,
}

impl Throttling {
    /// How long to wait before the request is sent again, or `None` if this reply is its answer.
    pub fn pause(&mut self, status: StatusCode, headers: &HeaderMap) -> Result<Option<Duration>> {
        if !matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            return Ok(None);
        }
        let backoff = self.waited.clamp(PAUSES[0], PAUSES[1]);
        let (pause, limit) = match advice(headers) {
            Some(advised) => (advised.max(backoff), *PATIENCE),
            None => (backoff, PATIENCE.min(WITHOUT_ADVICE)),
        };
        self.waited = self.waited.saturating_add(pause);
        if self.waited > limit {
            let limit = limit.as_secs();
            let why = format!("the server says {status} for more than {limit} s; try again later");
            return Err(Error::new(ErrorKind::Io, why));
        }
        Ok(Some(pause))
    }
}

/// The pause that a server asks for, in `Retry-After` or in the Hugging Face Hub's `RateLimit:
/// "api";r=0;t=SECONDS`.
fn advice(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let window = || text("ratelimit")?.split(';').find_map(|part| part.trim().strip_prefix("t="));
    let mut seconds = text("retry-after").into_iter().chain(window());
    seconds.find_map(|seconds| seconds.trim().parse().ok()).map(Duration::from_secs)
}
