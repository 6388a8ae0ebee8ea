//! The compress operator, for text formats. Parquet and ORC compress inside the file, and pass
//! through unchanged. The codec comes with each window, since it belongs to the version of the job
//! that the window was cut under.
//!
//! ```ignore
//! let results = windows.attempts.encode(env, ship_plan).compress().upload(env);
//! ```

use logferry_objects::WindowCompressor;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;

use crate::encode::messages::{Event, WindowEvent};
use crate::time::{JobStream, VecBuilder};

/// Adds [`Self::compress`] to a stream of encoded windows.
pub trait Compress {
    /// Compresses each object's bytes as its plan says.
    fn compress(self) -> Self;
}

impl Compress for JobStream<'_, WindowEvent> {
    fn compress(self) -> Self {
        self.unary::<VecBuilder<WindowEvent>, _, _, _>(Pipeline, "Compress", |_, _| {
            let mut compressor = None;
            // `flat_map` would sort the events by time, and so interleave windows.
            move |input, output| {
                input.for_each(|time, events| {
                    let events = events.drain(..).flat_map(|it| compress(&mut compressor, it.0));
                    output.session(&time).give_iterator(events.map(WindowEvent));
                });
            }
        })
    }
}

fn compress(compressor: &mut Option<WindowCompressor>, event: Event) -> Vec<Event> {
    match &event {
        Event::Begin(start) => *compressor = start.plan.clone().map(WindowCompressor::new),
        Event::End => *compressor = None,
        _ => {}
    }
    match (event, compressor) {
        (Event::Chunk(chunk), Some(compressor)) => match compressor.push(chunk) {
            Ok(chunks) => chunks.into_iter().map(Event::Chunk).collect(),
            Err(error) => vec![Event::Failed(error)],
        },
        (other, _) => vec![other],
    }
}
