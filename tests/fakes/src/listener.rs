//! A loopback listener with a thread per connection, which closes everything when dropped.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub(crate) struct Listener {
    port: u16,
    connections: Arc<Mutex<Connections>>,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Connections {
    open: HashMap<usize, TcpStream>,
    accepted: usize,
    refusing: bool,
    stopped: bool,
}

impl Listener {
    pub(crate) fn start(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free loopback port");
        let port = socket.local_addr().expect("a bound address").port();
        let connections = Arc::<Mutex<Connections>>::default();
        let shared = Arc::clone(&connections);
        let acceptor = thread::spawn(move || accept(&socket, &shared, Arc::new(serve)));
        Self { port, connections, acceptor: Some(acceptor) }
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    pub(crate) fn accepted(&self) -> usize {
        lock(&self.connections).accepted
    }

    /// Keeps the port while refusing, so that no other test can take it meanwhile.
    pub(crate) fn refuse(&self, refusing: bool) {
        let mut connections = lock(&self.connections);
        connections.refusing = refusing;
        if refusing {
            for stream in connections.open.values() {
                let _ = stream.shutdown(Shutdown::Both);
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.refuse(true);
        lock(&self.connections).stopped = true;
        if let (Ok(_), Some(acceptor)) =
            (TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)), self.acceptor.take())
        {
            let _ = acceptor.join();
        }
    }
}

/// Makes the coming close of `stream` a TCP reset.
pub(crate) fn reset_on_close(stream: &TcpStream) {
    let _ = rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO));
}

/// Ignores poisoning, so that a failed assertion is the only panic its test shows.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn accept(
    socket: &TcpListener,
    shared: &Arc<Mutex<Connections>>,
    serve: Arc<impl Fn(TcpStream) + Send + Sync + 'static>,
) {
    for stream in socket.incoming().flatten() {
        let mut connections = lock(shared);
        if connections.stopped {
            return;
        }
        connections.accepted += 1;
        if connections.refusing {
            reset_on_close(&stream);
            continue;
        }
        let Ok(handle) = stream.try_clone() else { continue };
        let number = connections.accepted;
        connections.open.insert(number, handle);
        let (shared, serve) = (Arc::clone(shared), Arc::clone(&serve));
        thread::spawn(move || {
            let _ = stream.set_nodelay(true);
            serve(stream);
            lock(&shared).open.remove(&number);
        });
    }
}
