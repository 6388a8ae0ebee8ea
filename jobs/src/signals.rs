//! The signals of commands that run until they are stopped.

use logferry_runtime::runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::{CommandError, CommandResult};

fn catch(kind: SignalKind) -> Result<Signal, CommandError> {
    let _entered = runtime().enter();
    signal(kind).map_err(|error| CommandError::running(format!("cannot catch signals: {error}")))
}

/// Calls `stop`, on a thread of its own, at the first SIGTERM or SIGINT from now on.
pub fn on_stop(stop: impl FnOnce() + Send + 'static) -> CommandResult {
    let (mut terminate, mut interrupt) =
        (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    runtime().spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        std::thread::spawn(stop);
    });
    Ok(())
}

/// SIGHUP. Once this has been made, that signal never ends the process.
pub struct Hangups(Signal);

impl Hangups {
    /// Call it before the files are first read, so that no request to reload them is missed.
    pub fn catch() -> Result<Self, CommandError> {
        catch(SignalKind::hangup()).map(Self)
    }

    /// Calls `reload`, which may block, after each SIGHUP. Those that come during a call make one more.
    pub fn on_each(mut self, mut reload: impl FnMut() + Send + 'static) {
        runtime().spawn(async move {
            while self.0.recv().await.is_some() {
                tokio::task::block_in_place(&mut reload);
            }
        });
    }
}
