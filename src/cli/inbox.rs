//! The messages of one session, among several that a program runs at once.

use std::any::Any;
use std::sync::LazyLock;

use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use futures::FutureExt;
use futures::future::BoxFuture;
use tracing::instrument::WithSubscriber;
use tracing::{Dispatch, dispatcher};

use super::console::{Console, Message};

/// For what is said on threads that work for all sessions, such as those of a store's client.
static SHARED: LazyLock<Console> = LazyLock::new(|| {
    let _ = set_join_set_tracer(&Inherit);
    Console::for_host().install()
});

/// Where messages wait to be taken.
#[derive(Clone)]
pub struct Inbox {
    console: Console,
    listener: Dispatch,
}

impl Default for Inbox {
    fn default() -> Self {
        LazyLock::force(&SHARED);
        let console = Console::for_host();
        Self { listener: console.listener(), console }
    }
}

impl Inbox {
    /// Gets what `work` says, and what the tasks and the workers that it starts do.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        dispatcher::with_default(&self.listener, work)
    }

    /// What has been said since the last call.
    pub fn take(&self) -> Vec<Message> {
        SHARED.take().into_iter().chain(self.console.take()).collect()
    }
}

/// Begins a statement or a command, which may repeat earlier warnings. Gives the console of this thread's inbox.
pub fn begin() -> Console {
    let own = dispatcher::get_default(|listener| listener.downcast_ref::<Console>().cloned());
    let console = own.unwrap_or_else(|| SHARED.clone());
    console.forget_warnings();
    SHARED.forget_warnings();
    console
}

/// Gives each of DataFusion's tasks the listener of whoever spawns it.
struct Inherit;

type Output = Box<dyn Any + Send>;

impl JoinSetTracer for Inherit {
    fn trace_future(&self, task: BoxFuture<'static, Output>) -> BoxFuture<'static, Output> {
        task.with_current_subscriber().boxed()
    }

    fn trace_block(
        &self,
        task: Box<dyn FnOnce() -> Output + Send>,
    ) -> Box<dyn FnOnce() -> Output + Send> {
        let listener = dispatcher::get_default(Dispatch::clone);
        Box::new(move || dispatcher::with_default(&listener, task))
    }
}
