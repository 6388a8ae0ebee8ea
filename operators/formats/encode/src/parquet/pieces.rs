//! A file's bytes in pieces of a bounded size. A buffer for a whole row group could not reuse the
//! memory of the pages that go into it, and would leave a hole in the heap that stays resident.

use std::io::{self, Write};

const PIECE_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(super) struct Pieces(pub Vec<Vec<u8>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = match self.0.last_mut() {
            Some(piece) if piece.len() < PIECE_BYTES => piece,
            // The first piece of a small file stays small.
            None => self.0.push_mut(Vec::new()),
            Some(_) => self.0.push_mut(Vec::with_capacity(PIECE_BYTES)),
        };
        piece.write(&bytes[..bytes.len().min(PIECE_BYTES - piece.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
