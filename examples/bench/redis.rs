//! Redis with `appendfsync always`, as the peer to beat at durable appends.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use fakes::rig::Process;
use fakes::wait::until;
use tempfile::TempDir;

use crate::hose::Sink;

pub struct Redis {
    stream: TcpStream,
    block: Vec<u8>,
    _server: Process,
    _dir: TempDir,
}

impl Redis {
    pub fn is_installed() -> bool {
        Command::new("redis-server").arg("--version").output().is_ok()
    }

    /// Rewriting and snapshots are off, in its favour.
    pub fn start() -> Self {
        let (dir, address) =
            (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
        let mut command = Command::new("redis-server");
        command.current_dir(&dir).stdout(Stdio::null()).args([
            "--bind",
            "127.0.0.1",
            "--port",
            &address.port().to_string(),
        ]);
        command.args([
            "--appendonly",
            "yes",
            "--appendfsync",
            "always",
            "--save",
            "",
            "--auto-aof-rewrite-percentage",
            "0",
        ]);
        let server = Process::start(&mut command);
        let stream = until("Redis", || TcpStream::connect(address).ok());
        stream.set_nodelay(true).unwrap();
        Self { stream, block: vec![0; 256 << 10], _server: server, _dir: dir }
    }

    pub fn xadd(value: &str) -> Vec<u8> {
        format!("*5\r\n$4\r\nXADD\r\n$1\r\ns\r\n$1\r\n*\r\n$1\r\nv\r\n${}\r\n{value}\r\n", value.len())
            .into_bytes()
    }
}

impl Sink for Redis {
    fn stream(&mut self) -> &mut TcpStream {
        &mut self.stream
    }

    /// Each answer is one bulk string: the new entry's id.
    fn acknowledged(&mut self) -> usize {
        let read = self.stream.read(&mut self.block).unwrap();
        assert!(read > 0 && !self.block[..read].starts_with(b"-ERR"), "Redis refused");
        self.block[..read].iter().filter(|byte| **byte == b'$').count()
    }
}
