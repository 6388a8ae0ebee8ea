//! Tells calls that are under way to stop.

use tokio::sync::watch;

/// Cancels the tokens that it has given out, when asked or when dropped.
#[derive(Default)]
pub struct Canceller(watch::Sender<()>);

impl Canceller {
    /// A token that the next [`Self::cancel`] cancels.
    pub fn token(&self) -> CancelToken {
        CancelToken(self.0.subscribe())
    }

    /// Cancels every token so far, and none that is made later.
    pub fn cancel(&self) {
        self.0.send_replace(());
    }
}

/// One call's view of a [`Canceller`].
#[derive(Clone)]
pub struct CancelToken(watch::Receiver<()>);

impl CancelToken {
    pub(crate) fn is_cancelled(&self) -> bool {
        self.0.has_changed().unwrap_or(true)
    }

    pub(crate) async fn cancelled(mut self) {
        self.0.changed().await.ok();
    }
}
