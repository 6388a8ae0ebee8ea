//! Running work in the background, so that a timely worker never blocks.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// Short storage calls mostly wait for I/O. Running more than this at once would only add threads.
const BLOCKING_THREADS_MAX: usize = 40;
const BLOCKING_THREAD_IDLE_MAX: Duration = Duration::from_secs(5);

/// The threads for short calls. Tokio's own pool is shared with file uploads and requests, which
/// must not wait behind these calls, and a burst of calls would grow it to hundreds of threads.
static POOL: Mutex<Pool> = Mutex::new(Pool { calls: VecDeque::new(), threads: 0, idle: 0 });
static CALL_QUEUED: Condvar = Condvar::new();

struct Pool {
    calls: VecDeque<Work>,
    threads: usize,
    idle: usize,
}

fn lock_pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs queued calls until there have been none for a while.
fn serve_pool() {
    let mut pool = lock_pool();
    loop {
        pool.idle += 1;
        let waited = CALL_QUEUED
            .wait_timeout_while(pool, BLOCKING_THREAD_IDLE_MAX, |it| it.calls.is_empty());
        pool = waited.unwrap_or_else(PoisonError::into_inner).0;
        pool.idle -= 1;
        let Some(work) = pool.calls.pop_front() else { break };
        drop(pool);
        work();
        pool = lock_pool();
    }
    pool.threads -= 1;
}

/// The process's one Tokio runtime, for network waits, timers and child processes.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(2).thread_name("logferry-io").enable_all();
        builder.build().expect("the process can start two threads")
    });
    &RUNTIME
}

/// A call that reports its own result.
pub type Work = Box<dyn FnOnce() + Send>;

/// Runs work later, in no particular order. No method waits for the work.
pub trait Executor: Send + Sync {
    /// Runs a short blocking call, such as a read or an append. Only so many run at once.
    fn spawn_blocking(&self, work: Work);

    /// Runs a call that may block for long, such as a command, on a thread of its own.
    fn spawn_long(&self, work: Work);

    /// Runs a future.
    fn spawn(&self, future: Pin<Box<dyn Future<Output = ()> + Send>>);

    /// Calls `work`, which must not block, after `delay` on the monotonic clock.
    fn call_after(&self, delay: Duration, work: Work);
}

/// Runs work on threads, and futures and timers on the Tokio [`runtime`].
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemExecutor;

impl Executor for SystemExecutor {
    fn spawn_blocking(&self, work: Work) {
        let mut pool = lock_pool();
        pool.calls.push_back(work);
        if pool.calls.len() > pool.idle && pool.threads < BLOCKING_THREADS_MAX {
            pool.threads += 1;
            drop(pool);
            std::thread::spawn(serve_pool);
        } else {
            drop(pool);
            CALL_QUEUED.notify_one();
        }
    }

    fn spawn_long(&self, work: Work) {
        std::thread::spawn(work);
    }

    fn spawn(&self, future: Pin<Box<dyn Future<Output = ()> + Send>>) {
        runtime().spawn(future);
    }

    fn call_after(&self, delay: Duration, work: Work) {
        runtime().spawn(async move {
            tokio::time::sleep(delay).await;
            work();
        });
    }
}
