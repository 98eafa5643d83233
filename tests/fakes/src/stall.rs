//! A listener that accepts and then never finishes what it starts to say.
//!
//! It stands in for a server or a proxy, to show that each phase of a connection has a deadline.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::listener::Listener;

/// The start of an answer to a request, an upgrade or a CONNECT, inside a header.
pub const IN_HEADERS: &[u8] = b"HTTP/1.1 200 OK\r\nX-Slow: ";
/// A whole head that promises a megabyte of body.
pub const IN_BODY: &[u8] =
    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 1000000\r\n\r\n";
/// The header of a 16 KiB TLS handshake record.
pub const IN_TLS_HANDSHAKE: &[u8] = &[22, 3, 3, 0x40, 0];

/// A running listener. It stops when dropped.
pub struct Stall {
    listener: Listener,
    abandoned: Arc<AtomicUsize>,
}

impl Stall {
    /// Reads all that it is sent, and says nothing.
    pub fn silent() -> Self {
        Self::after(&[])
    }

    /// Answers the client's first bytes with `opening`, then says nothing more.
    pub fn after(opening: &[u8]) -> Self {
        Self::start(opening, None)
    }

    /// Answers the client's first bytes with `opening`, then adds a byte every `gap`, for ever.
    pub fn trickling(opening: &[u8], gap: Duration) -> Self {
        Self::start(opening, Some(gap))
    }

    /// A URL with this scheme and no trailing slash.
    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.port())
    }

    /// The loopback port.
    pub fn port(&self) -> u16 {
        self.listener.port()
    }

    /// How many connections have arrived.
    pub fn connections(&self) -> usize {
        self.listener.accepted()
    }

    /// How many of them the client has given up.
    pub fn abandoned(&self) -> usize {
        self.abandoned.load(Ordering::SeqCst)
    }

    fn start(opening: &[u8], gap: Option<Duration>) -> Self {
        let abandoned = Arc::<AtomicUsize>::default();
        let (opening, count) = (opening.to_vec(), Arc::clone(&abandoned));
        let listener = Listener::start(move |client| {
            let _ = hold(client, &opening, gap);
            count.fetch_add(1, Ordering::SeqCst);
        });
        Self { listener, abandoned }
    }
}

/// Returns when the client has gone.
fn hold(mut client: TcpStream, opening: &[u8], gap: Option<Duration>) -> io::Result<()> {
    client.read_exact(&mut [0])?;
    client.write_all(opening)?;
    client.set_read_timeout(gap)?;
    loop {
        match io::copy(&mut client, &mut io::sink()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => client.write_all(b"x")?,
            ended => return ended.map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wait;

    #[test]
    fn a_trickle_goes_on_until_the_client_gives_up() {
        let stall = Stall::trickling(b"ab", Duration::from_millis(1));
        let mut client = TcpStream::connect(("127.0.0.1", stall.port())).unwrap();
        client.write_all(b"hello").unwrap();
        let mut heard = [0; 5];
        client.read_exact(&mut heard).unwrap();
        assert_eq!((&heard, stall.abandoned()), (b"abxxx", 0));
        drop(client);
        wait::until("the listener to notice", || stall.abandoned() == 1);
    }
}
