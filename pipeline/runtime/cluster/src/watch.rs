//! Watching a running generation, until every process has finished or one is lost.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::control::{Loss, LossCause, Message};
use crate::links::{Event, Links};

/// When a whole cluster is stopped, this process's own signal comes about as soon as a peer's
/// announcement. Waiting for it saves reporting a loss.
const STOP_GRACE: Duration = Duration::from_millis(200);

/// Returns when the closures of all workers everywhere have returned, or with the first loss.
pub(crate) async fn watch(links: &mut Links) -> Result<(), Loss> {
    let silence = links.endpoint.topology.silence;
    let this = links.endpoint.topology.process;
    let mut returned = false;
    // A data connection ends whenever its process does; the control connection says why, but its
    // message may come second. Only if none comes is the broken connection itself the cause.
    let mut suspect: Option<(Instant, usize)> = None;

    while !(returned && links.peers.values().all(|link| link.returned)) {
        let event = match suspect {
            Some((deadline, process)) => timeout_at(deadline, links.next())
                .await
                .map_err(|_| Loss { process, cause: LossCause::Died })?,
            None => links.next().await,
        };
        if links.pause >= silence {
            return Err(Loss { process: this, cause: LossCause::Silent });
        }
        match event {
            Event::Heartbeat => {
                if let Some(process) = links.silent() {
                    return Err(Loss { process, cause: LossCause::Silent });
                }
            }
            Event::Returned => {
                returned = true;
                links.control.broadcast(&Message::Returned);
            }
            Event::DataEnded { peer } => {
                suspect.get_or_insert((Instant::now() + silence, peer));
            }
            Event::Received { message: Some(Message::Finished), .. } => break,
            Event::Received { message: Some(Message::GaveUp(loss)), .. } => {
                if matches!(loss.cause, LossCause::Stopped) {
                    let keep_beating = async {
                        loop {
                            links.next().await;
                        }
                    };
                    let _ = timeout_at(Instant::now() + STOP_GRACE, keep_beating).await;
                }
                return Err(loss);
            }
            Event::Received { peer, message: None, .. } => {
                return Err(Loss { process: peer, cause: LossCause::Died });
            }
            _ => {}
        }
    }
    Ok(())
}
