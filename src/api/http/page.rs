//! The owner's page. A GET only shows; a POST decides, and needs the session's form token.
//! Its URLs are relative, so a proxy may serve it under any path.

use std::net::{IpAddr, Ipv6Addr};

use http::Method;
use http::header::COOKIE;

use super::exchange::{Exchange, Fields, Response, SMALL_BODY, status_of};
use super::sessions::{LIFETIME, form_token};
use super::{Server, html};
use crate::api::Source;
use crate::engine::Answer;
use crate::failure::{Class, Failure};
use crate::net::encode;
use crate::text::sha256_hex;

const REQUESTS_SHOWN: usize = 10;
const COOKIE_NAME: &str = "clawpost";

impl Server {
    pub(super) fn page(&self, exchange: &mut Exchange) -> Result<Response, Response> {
        exchange.allow(&["GET", "HEAD", "POST"])?;
        let (query, cookie) = (exchange.query(), self.session_of(exchange));
        let mut failure = None;
        if exchange.head.method() == Method::POST {
            let form = Fields::parse(&exchange.body(SMALL_BODY)?);
            match self.act(exchange, query.get("approval"), cookie.as_deref(), &form) {
                Ok(done) => return Ok(done),
                Err(refusal) => failure = Some(refusal),
            }
        }
        let Some(cookie) = cookie else { return Ok(html::sign_in(failure.as_ref()).after_failure(failure)) };
        let token = form_token(&cookie);
        let pending = self.services.office.call(|engine| engine.pending_approvals().collect::<Vec<_>>())?;
        let page = match query.get("approval") {
            "" => {
                let newest = pending.iter().rev().skip(query.get("skip").parse().unwrap_or(0));
                let older =
                    (newest.len() > REQUESTS_SHOWN).then(|| pending.len() - newest.len() + REQUESTS_SHOWN);
                let shown = newest.take(REQUESTS_SHOWN).map(|entry| self.services.question(*entry));
                html::list(
                    &shown.collect::<Result<Vec<_>, _>>()?,
                    pending.len(),
                    older,
                    &token,
                    failure.as_ref(),
                )
            }
            id => match self.services.show(id) {
                Ok((question, decision)) => {
                    html::one(&question, decision, pending.len(), &token, failure.as_ref())
                }
                Err(unknown) => return Ok(html::unknown(&unknown, &token).respond(404)),
            },
        };
        Ok(page.after_failure(failure))
    }

    fn act(
        &self,
        exchange: &Exchange,
        id: &str,
        cookie: Option<&str>,
        form: &Fields,
    ) -> Result<Response, Failure> {
        let forbidden = |why: &str| Failure::new(Class::TerminalAuth, why);
        if exchange.header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none")) {
            return Err(forbidden("that form came from another site, so nothing was done"));
        }
        if form.get("do") == "sign-in" {
            let hash = self.services.settings().secret_hash.clone();
            self.services.doorkeeper.admit(hash.as_ref(), self.source_of(exchange), form.get("secret"))?;
            return Ok(self.with_cookie(
                redirect(id),
                exchange,
                &self.sessions.open(hash),
                LIFETIME.as_secs(),
            ));
        }
        let cookie = cookie.ok_or_else(|| forbidden("you are signed out, so nothing was done"))?;
        if sha256_hex(form.get("token")) != sha256_hex(&form_token(cookie)) {
            return Err(forbidden("that form was out of date, so nothing was done"));
        }
        let approved = match form.get("do") {
            "approve" => true,
            "deny" => false,
            "sign-out" => {
                self.sessions.close(cookie);
                return Ok(self.with_cookie(redirect(""), exchange, "", 0));
            }
            _ => return Err(Failure::invalid("that form says neither approve nor deny")),
        };
        // A ticked option is still in the form when the owner presses Deny.
        let selected = form.all("option").filter(|_| approved).map(str::to_owned).collect();
        let (reason, by) = (form.get("reason").trim().to_owned(), "the owner, on the web page".into());
        self.services.answer(id, Answer { approved, selected, reason, by }).map(|_| redirect(id))
    }

    fn session_of(&self, exchange: &Exchange) -> Option<String> {
        let settings = self.services.settings();
        let headers = exchange.head.headers().get_all(COOKIE).iter();
        let pairs = headers.flat_map(|header| header.as_bytes().split(|byte| *byte == b';'));
        let mut ours = pairs.filter_map(|pair| {
            str::from_utf8(pair).ok()?.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('=')
        });
        ours.find(|cookie| self.sessions.is_open(cookie, &settings.secret_hash)).map(str::to_owned)
    }

    /// `Lax`, since the owner arrives by a link in a chat.
    fn with_cookie(&self, response: Response, exchange: &Exchange, cookie: &str, seconds: u64) -> Response {
        let public = self.services.settings().public_url.as_ref().map(ToString::to_string);
        let secure =
            exchange.header("origin").or(public.as_deref()).is_some_and(|url| url.starts_with("https:"));
        let secure = if secure { "; Secure" } else { "" };
        response.with(
            "set-cookie",
            format!("{COOKIE_NAME}={cookie}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"),
        )
    }

    /// Behind a proxy on this machine everyone has the same address, and the proxy adds the real one last.
    fn source_of(&self, exchange: &Exchange) -> Source {
        let peer = exchange.stream.peer_addr().map_or([0; 4].into(), |peer| peer.ip().to_canonical());
        let is_proxy = peer.is_loopback() && self.services.settings().link.is_some();
        let header =
            exchange.head.headers().get_all("x-forwarded-for").iter().next_back().filter(|_| is_proxy);
        let forwarded =
            header.and_then(|header| header.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
        Source::Network(match IpAddr::to_canonical(&forwarded.unwrap_or(peer)) {
            // One customer has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}

impl html::Page {
    fn after_failure(self, failure: Option<Failure>) -> Response {
        match failure {
            Some(failure) => self.respond(status_of(&failure)).after(&failure),
            None => self.respond(200),
        }
    }
}

/// To one request, or to the list if `id` is empty.
pub fn redirect(id: &str) -> Response {
    let query = if id.is_empty() { String::new() } else { format!("?approval={}", encode(id)) };
    Response::new(303, "text/plain", String::new()).with("location", format!("approvals{query}"))
}
