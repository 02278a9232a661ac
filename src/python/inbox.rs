//! The messages of one session, among several that a program runs at once.

use std::any::Any;
use std::sync::{Arc, LazyLock};

use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tracing::instrument::WithSubscriber;
use tracing::{Dispatch, dispatcher};

use crate::api::console::{Console, MessageKind};

/// Gets what is logged on threads that work for all sessions, such as those of a store's client.
static SHARED: LazyLock<Inbox> = LazyLock::new(|| {
    let _ = set_join_set_tracer(&InheritSubscriber);
    let inbox = Inbox::empty();
    inbox.console.clone().install();
    inbox
});

/// Where a session's messages wait for Python to take them.
#[derive(Clone)]
pub struct Inbox {
    messages: Arc<Mutex<Vec<(MessageKind, String)>>>,
    console: Console,
    subscriber: Dispatch,
}

impl Default for Inbox {
    fn default() -> Self {
        LazyLock::force(&SHARED);
        Self::empty()
    }
}

impl Inbox {
    fn empty() -> Self {
        let messages = Arc::<Mutex<Vec<_>>>::default();
        let queue = Arc::clone(&messages);
        let console = Console::new(move |kind, line| {
            let mut queue = queue.lock();
            queue.pop_if(|(last, _)| *last == MessageKind::Progress);
            queue.push((kind, line));
        });
        Self { messages, subscriber: console.subscriber(), console }
    }

    /// Runs `work`, and collects what it logs, with the tasks and the workers that it starts.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        dispatcher::with_default(&self.subscriber, work)
    }

    /// Lets the next statement or command repeat earlier warnings.
    pub fn forget_warnings(&self) {
        [&SHARED, self].iter().for_each(|inbox| inbox.console.forget_warnings());
    }

    /// The messages since the last call.
    pub fn take(&self) -> Vec<(MessageKind, String)> {
        [&SHARED, self]
            .iter()
            .flat_map(|inbox| std::mem::take(&mut *inbox.messages.lock()))
            .collect()
    }
}

/// Gives each of DataFusion's tasks the `tracing` subscriber of whoever spawns it.
struct InheritSubscriber;

type Output = Box<dyn Any + Send>;

impl JoinSetTracer for InheritSubscriber {
    fn trace_future(&self, task: BoxFuture<'static, Output>) -> BoxFuture<'static, Output> {
        task.with_current_subscriber().boxed()
    }

    fn trace_block(
        &self,
        task: Box<dyn FnOnce() -> Output + Send>,
    ) -> Box<dyn FnOnce() -> Output + Send> {
        let subscriber = dispatcher::get_default(Dispatch::clone);
        Box::new(move || dispatcher::with_default(&subscriber, task))
    }
}
