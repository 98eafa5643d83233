//! The floor of our design for one accept: a socket's thread, the engine's and the writer's, doing only what
//! any client must. They read the frame, append and sync it, and write the receipt. Nothing is decided or kept.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use clawpost::ledger::DiskFile;
use crossbeam_channel::unbounded;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tungstenite::client::client_with_config;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Message, Utf8Bytes};

use crate::hose::{ACCEPTED, Socket};

#[derive(Deserialize, Serialize)]
struct Receipt<'a> {
    r#type: &'a str,
    delivery_id: &'a str,
    thread_id: &'a str,
    delivery_attempt: &'a RawValue,
}

/// Its threads end when the socket is dropped.
pub fn start() -> Socket {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let [(to_engine, engine), (to_writer, writer)] = [(); 2].map(|()| unbounded::<Utf8Bytes>());
    let (mut woken, mut wake) = std::io::pipe().unwrap();
    thread::spawn(move || engine.iter().try_for_each(|frame| to_writer.send(frame)));
    thread::spawn(move || {
        let (log, mut size) = (tempfile::tempfile().unwrap(), 0);
        for frame in writer {
            log.write_at(frame.as_bytes(), size).and(log.sync()).and(wake.write_all(&[0])).unwrap();
            size += frame.len() as u64;
        }
    });
    thread::spawn(move || {
        let (stream, config) = (TcpStream::connect(address).unwrap(), WebSocketConfig::default());
        stream.set_nodelay(true).unwrap();
        let config = Some(config.read_buffer_size(4096));
        let mut socket = client_with_config(format!("ws://{address}"), stream, config).unwrap().0;
        while let Ok(Message::Text(frame)) = socket.read() {
            let receipt = Receipt { r#type: ACCEPTED, ..serde_json::from_str(&frame).unwrap() };
            to_engine.send(frame.clone()).unwrap();
            let receipt = Message::text(serde_json::to_string(&receipt).unwrap());
            woken.read_exact(&mut [0]).unwrap();
            socket.send(receipt).unwrap();
        }
    });
    Socket::accept(&listener)
}
