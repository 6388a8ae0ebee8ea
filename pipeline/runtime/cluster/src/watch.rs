//! Watching a running generation, until every process has finished or one is lost.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::control::{Fault, Loss, Message};
use crate::links::{Event, Links};

/// When a whole cluster is stopped, this process's own signal comes about as soon as a peer's
/// goodbye. Waiting for it saves reporting a loss.
const STOP_GRACE: Duration = Duration::from_millis(200);

/// Returns when the closures of all workers everywhere have returned, or with the first loss.
pub(crate) async fn watch(links: &mut Links) -> Result<(), Loss> {
    let silence = links.endpoint.topology.silence;
    let this = links.endpoint.topology.process;
    let mut returned = false;
    // A data connection ends whenever its process does; the control connection says why, and its
    // word may come second. Only if it has none is the broken connection itself the fault.
    let mut suspect: Option<(Instant, usize)> = None;

    while !(returned && links.peers.values().all(|link| link.returned)) {
        let event = match suspect {
            Some((deadline, process)) => timeout_at(deadline, links.next())
                .await
                .map_err(|_| Loss { process, fault: Fault::Died })?,
            None => links.next().await,
        };
        if links.pause >= silence {
            return Err(Loss { process: this, fault: Fault::Silent });
        }
        match event {
            Event::Beat => {
                if let Some(process) = links.silent() {
                    return Err(Loss { process, fault: Fault::Silent });
                }
            }
            Event::Returned => {
                returned = true;
                links.voice.say(&Message::Returned);
            }
            Event::DataEnded { peer } => {
                suspect.get_or_insert((Instant::now() + silence, peer));
            }
            Event::Heard { message: Some(Message::Finished), .. } => break,
            Event::Heard { message: Some(Message::GaveUp(loss)), .. } => {
                if matches!(loss.fault, Fault::Stopped) {
                    let beat = async {
                        loop {
                            links.next().await;
                        }
                    };
                    let _ = timeout_at(Instant::now() + STOP_GRACE, beat).await;
                }
                return Err(loss);
            }
            Event::Heard { peer, message: None, .. } => {
                return Err(Loss { process: peer, fault: Fault::Died });
            }
            _ => {}
        }
    }
    Ok(())
}
