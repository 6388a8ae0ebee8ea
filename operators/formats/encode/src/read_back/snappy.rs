//! Decompresses snappy blocks a piece at a time. The library takes only whole blocks, and with
//! `snappy-raw` one block is the whole file.

use std::io::{BufRead, Read};

use super::{ReadResult, TextSink};

/// Snappy's compressors work on this much at a time, so no copy looks further back.
const WINDOW_BYTES: usize = 64 << 10;
const PIECE_BYTES: usize = 1 << 20;

pub(super) fn read_hadoop_blocks(file: &mut impl BufRead, sink: TextSink<'_>) -> ReadResult {
    while !file.fill_buf()?.is_empty() {
        let mut lengths = [[0; 4]; 2];
        file.read_exact(lengths.as_flattened_mut())?;
        let [plain, packed] = lengths.map(u32::from_be_bytes);
        let mut block = file.take(packed.into());
        if read_block(&mut block, sink)? != u64::from(plain) || block.limit() > 0 {
            return Err("a block has another length than it states".into());
        }
    }
    Ok(())
}

/// Reads `block` to its end, and returns its plain length.
pub(super) fn read_block(block: &mut impl BufRead, sink: TextSink<'_>) -> ReadResult<u64> {
    let stated = read_varint(block)?;
    let (mut plain, mut sent) = (Vec::new(), 0);
    while !block.fill_buf()?.is_empty() {
        read_element(block, &mut plain)?;
        if plain.len() >= PIECE_BYTES {
            let piece = plain.len() - WINDOW_BYTES;
            sink(&plain[..piece])?;
            plain.drain(..piece);
            sent += piece as u64;
        }
    }
    if sent + plain.len() as u64 != stated {
        return Err("a block has another length than it states".into());
    }
    sink(&plain)?;
    Ok(stated)
}

/// Appends a literal, or a copy of earlier bytes.
fn read_element(block: &mut impl BufRead, plain: &mut Vec<u8>) -> ReadResult {
    let tag = read_number(block, 1)?;
    let (mut length, distance) = match (tag & 3, tag >> 2) {
        (0, short @ ..60) => return read_literal(block, short + 1, plain),
        (0, long) => {
            let length = read_number(block, long - 59)? + 1;
            return read_literal(block, length, plain);
        }
        (1, both) => (4 + (both & 7), (both >> 3 << 8) | read_number(block, 1)?),
        (2, length) => (length + 1, read_number(block, 2)?),
        (_, length) => (length + 1, read_number(block, 4)?),
    };
    let start = plain.len().checked_sub(distance).filter(|_| distance > 0);
    let start = start.ok_or("a block copies bytes that it does not have")?;
    // A copy that is longer than its distance repeats itself.
    while length > 0 {
        let part = length.min(plain.len() - start);
        plain.extend_from_within(start..start + part);
        length -= part;
    }
    Ok(())
}

fn read_literal(block: &mut impl BufRead, mut length: usize, plain: &mut Vec<u8>) -> ReadResult {
    while length > 0 {
        let bytes @ [_, ..] = block.fill_buf()? else { return Err("a block ends early".into()) };
        let part = length.min(bytes.len());
        plain.extend_from_slice(&bytes[..part]);
        block.consume(part);
        length -= part;
    }
    Ok(())
}

/// A little-endian number of `width` bytes, four at most.
#[inline]
fn read_number(block: &mut impl Read, width: usize) -> ReadResult<usize> {
    let mut bytes = [0; 4];
    block.read_exact(&mut bytes[..width])?;
    Ok(u32::from_le_bytes(bytes) as usize)
}

fn read_varint(block: &mut impl Read) -> ReadResult<u64> {
    let mut number = 0;
    for shift in (0..35).step_by(7) {
        let byte = read_number(block, 1)? as u64;
        number |= (byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err("a block states a length that it cannot have".into())
}

#[test]
fn blocks_of_the_library_are_read_in_bounded_pieces_and_cut_ones_are_refused() {
    let mut rng = fastrand::Rng::with_seed(5);
    for size in [0, 1, 70, 70_000, 3 * PIECE_BYTES] {
        let mut plain = Vec::new();
        while plain.len() < size {
            match rng.u8(..3) {
                0 => plain.extend((0..rng.usize(..400)).map(|_| rng.u8(..))),
                1 => plain.extend(b"abc".repeat(rng.usize(..90))),
                _ => plain.extend_from_within(
                    rng.usize(..=plain.len()).max(plain.len().saturating_sub(5000))..,
                ),
            }
        }
        let block = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
        let mut read = Vec::new();
        read_block(&mut &block[..], &mut |piece| {
            assert!(piece.len() <= 2 * PIECE_BYTES);
            read.extend_from_slice(piece);
            Ok(())
        })
        .unwrap();
        assert!(read == plain);
        assert!(read_block(&mut &block[..block.len() - 1], &mut |_| Ok(())).is_err());
    }
}
