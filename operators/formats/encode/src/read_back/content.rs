//! A file's bytes, in memory or on disk, as the libraries' readers take them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use bytes::{Buf, Bytes};
use parquet::file::reader::{ChunkReader, Length};

/// The bytes of a whole file.
pub enum Content {
    /// A small one.
    Memory(Bytes),
    /// Any other.
    File(File),
}

impl Content {
    /// The same bytes, to be read again after these.
    pub fn try_clone(&self) -> io::Result<Self> {
        match self {
            Self::Memory(bytes) => Ok(Self::Memory(bytes.clone())),
            Self::File(file) => file.try_clone().map(Self::File),
        }
    }

    pub(super) fn reader_at(&self, offset: u64) -> io::Result<Box<dyn BufRead>> {
        match self {
            Self::Memory(bytes) => {
                let rest = self.range(offset, (bytes.len() as u64).saturating_sub(offset))?;
                Ok(Box::new(rest.reader()))
            }
            Self::File(file) => {
                let mut file = file.try_clone()?;
                file.seek(SeekFrom::Start(offset))?;
                Ok(Box::new(BufReader::new(file)))
            }
        }
    }

    /// Refuses a range past the end before it makes room for it.
    fn range(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        if offset.saturating_add(length) > Length::len(self) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        } else if let Self::Memory(bytes) = self {
            return Ok(bytes.slice(offset as usize..(offset + length) as usize));
        }
        let mut bytes = vec![0; length as usize];
        self.reader_at(offset)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl Length for Content {
    fn len(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File(file) => Length::len(file),
        }
    }
}

impl ChunkReader for Content {
    type T = Box<dyn BufRead>;

    fn get_read(&self, offset: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.reader_at(offset)?)
    }

    fn get_bytes(&self, offset: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.range(offset, length as u64)?)
    }
}

impl orc_rust::reader::ChunkReader for Content {
    type T = Box<dyn BufRead>;

    fn len(&self) -> u64 {
        Length::len(self)
    }

    fn get_read(&self, offset: u64) -> io::Result<Self::T> {
        self.reader_at(offset)
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        self.range(offset, length)
    }
}
