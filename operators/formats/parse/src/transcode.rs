//! Turns other encodings into UTF-8, and maps a length of that text back to the bytes it came
//! from, since positions count those.

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// Stands for a malformed sequence. It is never valid UTF-8, so the parser, which knows the line,
/// replaces and reports it as it does for UTF-8 input.
const MALFORMED: u8 = 0xff;
/// The most text that a decoder may owe for bytes that it has already taken.
const OWED_BYTES_MAX: usize = 16;
/// The most text that one byte becomes.
const GROWTH_MAX: usize = 3;

pub(crate) struct Transcoder {
    ahead: Decoder,
    /// Decodes the same bytes again as their text is consumed, to find where it ends.
    behind: Decoder,
    /// The bytes between the two decoders.
    pending: Vec<u8>,
    /// How much more text `behind` has made than has been consumed.
    surplus: usize,
}

impl Transcoder {
    pub fn new(encoding: &'static Encoding) -> Self {
        Self {
            ahead: encoding.new_decoder_without_bom_handling(),
            behind: encoding.new_decoder_without_bom_handling(),
            pending: Vec::new(),
            surplus: 0,
        }
    }

    /// Replaces the bytes of `text` from `start` on with their UTF-8.
    pub fn decode_in_place(&mut self, text: &mut Vec<u8>, start: usize, is_last: bool) {
        let held = self.pending.len();
        self.pending.extend(text.drain(start..));
        decode(&mut self.ahead, &self.pending[held..], text, is_last);
    }

    /// Removes and returns the bytes that became the next `length` bytes of text.
    pub fn consume(&mut self, length: usize) -> Vec<u8> {
        let (mut taken, mut text) = (0, Vec::new());
        while self.surplus < length && taken < self.pending.len() {
            // Never enough to pass the goal, until the steps are single bytes.
            let step = (length - self.surplus).saturating_sub(OWED_BYTES_MAX) / GROWTH_MAX;
            let step = step.clamp(1, self.pending.len() - taken);
            text.clear();
            decode(&mut self.behind, &self.pending[taken..][..step], &mut text, false);
            self.surplus += text.len();
            taken += step;
        }
        self.surplus = self.surplus.saturating_sub(length);
        self.pending.drain(..taken).collect()
    }
}

fn decode(decoder: &mut Decoder, mut bytes: &[u8], text: &mut Vec<u8>, is_last: bool) {
    let mut buffer = [0; 4096];
    loop {
        let (result, read, written) =
            decoder.decode_to_utf8_without_replacement(bytes, &mut buffer, is_last);
        text.extend_from_slice(&buffer[..written]);
        bytes = &bytes[read..];
        match result {
            DecoderResult::InputEmpty => return,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(..) => text.push(MALFORMED),
        }
    }
}
