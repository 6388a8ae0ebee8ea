//! The data connection as timely sees it: one that never fails.
//!
//! timely's network threads panic at any error, and take the workers with them. Here the thread
//! that meets the end of a connection tells the watch instead, and sleeps until the process exits.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use timely::communication::allocator::zero_copy::stream::Stream;
use tokio::sync::mpsc::UnboundedSender;

use crate::links::Event;

#[derive(Clone)]
pub(crate) struct DataStream {
    socket: Arc<TcpStream>,
    peer: usize,
    events: UnboundedSender<Event>,
}

impl DataStream {
    pub fn new(socket: TcpStream, peer: usize, events: UnboundedSender<Event>) -> Self {
        Self { socket: Arc::new(socket), peer, events }
    }

    fn transfer(&self, mut call: impl FnMut(&TcpStream) -> io::Result<usize>) -> usize {
        loop {
            match call(&self.socket) {
                Ok(bytes @ 1..) => return bytes,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => break,
            }
        }
        let _ = self.events.send(Event::DataEnded { peer: self.peer });
        loop {
            std::thread::park();
        }
    }
}

impl Read for DataStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(if buffer.is_empty() { 0 } else { self.transfer(|mut socket| socket.read(buffer)) })
    }
}

impl Write for DataStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(if bytes.is_empty() { 0 } else { self.transfer(|mut socket| socket.write(bytes)) })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for DataStream {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        // The peer may have closed first.
        let _ = self.socket.shutdown(how);
        Ok(())
    }
}
