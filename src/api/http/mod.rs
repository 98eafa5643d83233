//! The HTTP server: health for monitors, notices and questions for programs, and a page for the owner.

mod exchange;
mod guesses;
mod health;
mod html;
mod page;
mod programs;
mod sessions;

use std::net::TcpListener;

use super::Services;
use crate::office::{Allowance, serve, spawn};
use exchange::{Exchange, Response, converse};
use guesses::Guesses;
use sessions::Sessions;

const MOST_CONNECTIONS: usize = 128;
/// Programs that wait for a decision leave room for the owner to give it.
const MOST_WAITING: usize = 64;

struct Server {
    services: Services,
    sessions: Sessions,
    guesses: Guesses,
    waiting: Allowance,
}

pub fn start(listener: TcpListener, services: Services) {
    let server = Server {
        services,
        sessions: Sessions::default(),
        guesses: Guesses::default(),
        waiting: Allowance::new(MOST_WAITING),
    };
    spawn("http", move || {
        serve(listener.incoming(), "http", MOST_CONNECTIONS, move |stream| {
            converse(&stream, |exchange| server.respond(exchange));
        });
    });
}

impl Server {
    fn respond(&self, exchange: &mut Exchange) -> Result<Response, Response> {
        let path = exchange.head.uri().path().to_owned();
        match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            [""] => Ok(page::redirect("")),
            ["approvals"] => self.page(exchange),
            ["ready"] => self.ready(exchange),
            ["metrics"] => self.metrics(exchange),
            ["api", "notices"] => self.take_notice(exchange),
            ["api", "approvals"] => self.take_question(exchange),
            ["api", "approvals", id, "decision"] => self.give_decision(exchange, id),
            [_, .., "agent"] => self.take_hook(exchange, &path),
            _ => Err(not_found()),
        }
    }
}

fn not_found() -> Response {
    Response::error(404, "there is nothing at this path")
}
