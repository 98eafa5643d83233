//! A connection, plain or TLS, that never blocks unless it is given a deadline.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustls::ClientConnection;

/// After a read gives `WouldBlock` nothing usable is buffered, so it is safe to sleep in `poll`.
#[derive(Debug)]
pub(super) struct Stream {
    /// Buffered because rustls asks for only 4 KiB at a time.
    tcp: BufReader<TcpStream>,
    tls: Option<Box<ClientConnection>>,
}

impl Stream {
    pub fn new(tcp: TcpStream) -> io::Result<Self> {
        tcp.set_nodelay(true)?;
        tcp.set_nonblocking(true)?;
        Ok(Self { tcp: BufReader::with_capacity(32 << 10, tcp), tls: None })
    }

    pub fn start_tls(&mut self, tls: ClientConnection, deadline: Instant) -> io::Result<()> {
        self.tls = Some(Box::new(tls));
        while self.tls.as_ref().is_some_and(|tls| tls.is_handshaking()) {
            self.by(deadline, PollFlags::OUT, Self::flush)?;
            if self.by(deadline, PollFlags::IN, Self::decrypt)? == 0 {
                return Err(hung_up());
            }
        }
        self.by(deadline, PollFlags::OUT, Self::flush)
    }

    pub fn is_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub fn read_by(&mut self, buffer: &mut [u8], deadline: Instant) -> io::Result<usize> {
        self.by(deadline, PollFlags::IN, |stream| stream.read(buffer))
    }

    /// Sends `bytes`, leaving in it what is still to go. Call again after `WouldBlock`.
    pub fn send(&mut self, bytes: &mut &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            *bytes = &bytes[self.write(bytes)?..];
        }
        self.flush()
    }

    /// Repeats `step` until it does not block. The deadline is fixed, so trickling does not extend it.
    pub fn by<T>(
        &mut self,
        deadline: Instant,
        ready: PollFlags,
        mut step: impl FnMut(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        while Instant::now() < deadline {
            match step(self) {
                Err(error) if would_block(&error) => sleep(&mut [PollFd::new(self, ready)], deadline)?,
                done => return done,
            }
        }
        Err(ErrorKind::TimedOut.into())
    }

    /// Moves bytes from the socket into TLS, and says how many.
    fn decrypt(&mut self) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return Ok(0) };
        let count = tls.read_tls(&mut self.tcp)?;
        tls.process_new_packets().map_err(io::Error::other)?;
        Ok(count)
    }
}

/// Sleeps until one of `fds` is ready, a signal arrives or the deadline passes.
pub(super) fn sleep(fds: &mut [PollFd], deadline: Instant) -> io::Result<()> {
    let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
    match poll(fds, left.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn would_block(error: &io::Error) -> bool {
    error.kind() == ErrorKind::WouldBlock
}

pub(super) fn hung_up() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the peer closed the connection")
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut refills = 0;
        while let Some(tls) = &mut self.tls {
            match tls.reader().read(buffer) {
                Err(error) if would_block(&error) => {}
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(hung_up()),
                done => return done,
            }
            // Endless records without data must not keep the caller from its deadline.
            refills += usize::from(self.tcp.buffer().is_empty());
            if refills > 4 {
                return Err(ErrorKind::WouldBlock.into());
            }
            self.decrypt()?;
        }
        self.tcp.read(buffer)
    }
}

impl Write for Stream {
    /// TLS keeps the last bytes until [`Write::flush`].
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match &mut self.tls {
            Some(tls) => tls.writer().write(bytes),
            None => self.tcp.get_mut().write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(self.tcp.get_mut())?;
        }
        Ok(())
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.tcp.get_ref().as_fd()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
            let _ = self.flush();
        }
    }
}
