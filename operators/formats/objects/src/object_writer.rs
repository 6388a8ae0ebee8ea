//! Writes rows as one object, with the encoder and the codec that a shipping job uses.

use logferry_bucket::Spool;
use logferry_encode::{Compressor, Encoded, Encoder, Rows};

use crate::encoder::ENCODER_BYTES_MAX;
use crate::object_reader::MergeError;
use crate::plan::ShipPlan;

/// An object that is ready for [`ShipPlan::publish`].
pub struct Written {
    /// Its bytes.
    pub spool: Spool,
    /// What is in it.
    pub encoded: Encoded,
}

pub(crate) struct ObjectWriter {
    encoder: Encoder,
    compressor: Compressor,
    spool: Spool,
}

impl ObjectWriter {
    pub fn new(plan: &ShipPlan, memory_bytes: usize) -> Result<Self, MergeError> {
        Ok(Self {
            encoder: Encoder::new(&plan.encoding, memory_bytes.min(ENCODER_BYTES_MAX))?,
            compressor: Compressor::new(&plan.encoding)?,
            spool: plan.bucket.spool()?,
        })
    }

    pub fn push(&mut self, rows: &Rows) -> Result<(), MergeError> {
        write(self.encoder.push_rows(rows)?, &mut self.compressor, &mut self.spool)
    }

    pub fn finish(self) -> Result<Written, MergeError> {
        let Self { encoder, mut compressor, mut spool } = self;
        let (pieces, encoded) = encoder.finish()?;
        write(pieces, &mut compressor, &mut spool)?;
        let (bytes, start) = compressor.finish()?;
        spool.write(&bytes)?;
        start.map_or(Ok(()), |start| spool.overwrite_start(&start))?;
        Ok(Written { spool, encoded })
    }
}

fn write(
    pieces: Vec<Vec<u8>>,
    compressor: &mut Compressor,
    spool: &mut Spool,
) -> Result<(), MergeError> {
    pieces.into_iter().try_for_each(|piece| Ok(spool.write(&compressor.push(piece)?)?))
}
