//! The page's markup. It has no script, and whatever a requester wrote goes through [`text`].

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::exchange::Response;
use crate::engine::{Choice, Decision, Question};
use crate::failure::Failure;
use crate::office::{iso_time, wall_time};
use crate::text::{one_line, span, visible};

const STYLE: &str = include_str!("page.css");

pub struct Page {
    /// The form token of whoever is signed in.
    token: Option<String>,
    main: String,
}

pub fn sign_in(failure: Option<&Failure>) -> Page {
    let main = format!(
        r#"<h1>Sign in</h1>{}<form method="post" class="card"><input type="hidden" name="do" value="sign-in">
<input name="user" value="owner" autocomplete="username" hidden>
<label class="field">The owner's secret<input type="password" name="secret" autocomplete="current-password" required autofocus></label>
<p class="hint">It was shown once, by <code>clawpost setup</code>.</p>
<div class="actions"><button class="primary">Sign in</button></div></form>"#,
        alert(failure)
    );
    Page { token: None, main }
}

/// `older` is how many to skip for the next page, if there is one.
pub fn list(
    shown: &[Question],
    pending: usize,
    older: Option<usize>,
    token: &str,
    failure: Option<&Failure>,
) -> Page {
    let mut main = format!("<h1>{}</h1>{}", waiting(pending), alert(failure));
    main.extend(shown.iter().map(|question| card(question, None, token)));
    main.extend(
        (pending == 0).then_some(
            r#"<p class="hint">A request appears here when a program asks for your approval.</p>"#,
        ),
    );
    main.extend(
        older.map(|skip| format!(r#"<nav><a href="approvals?skip={skip}">Older requests</a></nav>"#)),
    );
    Page { token: Some(token.into()), main }
}

pub fn one(
    question: &Question,
    decision: Option<Decision>,
    pending: usize,
    token: &str,
    failure: Option<&Failure>,
) -> Page {
    let heading = if decision.is_some() { "This request has ended" } else { "Your approval is needed" };
    let (alert, card) = (alert(failure), card(question, decision.as_ref(), token));
    let main = format!(
        r#"<h1>{heading}</h1>{alert}{card}<nav><a href="approvals">All requests</a> · {}</nav>"#,
        waiting(pending).to_lowercase()
    );
    Page { token: Some(token.into()), main }
}

pub fn unknown(failure: &Failure, token: &str) -> Page {
    let main = format!(
        r#"<h1>Not found</h1>{}<nav><a href="approvals">All requests</a></nav>"#,
        alert(Some(failure))
    );
    Page { token: Some(token.into()), main }
}

impl Page {
    pub fn respond(self, status: u16) -> Response {
        let sign_out = self.token.map(|token| {
            format!(r#"<form method="post" action="approvals">{}<button name="do" value="sign-out" class="quiet">Sign out</button></form>"#, token_field(&token))
        });
        let document = format!(
            r#"<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<title>Approvals · clawpost</title><link rel="icon" href="data:,"><style>{STYLE}</style>
<header><a href="approvals">clawpost</a>{}</header><main>{}</main></html>"#,
            sign_out.unwrap_or_default(),
            self.main
        );
        let style = STANDARD.encode(digest(&SHA256, STYLE.as_bytes()));
        let policy = format!(
            "default-src 'none'; style-src 'sha256-{style}'; img-src data:; form-action 'self'; \
             frame-ancestors 'none'; base-uri 'none'"
        );
        Response::new(status, "text/html; charset=utf-8", document)
            .with("content-security-policy", policy)
            .with("referrer-policy", "same-origin")
    }
}

fn card(question: &Question, decision: Option<&Decision>, token: &str) -> String {
    let time = iso_time(question.expires_at);
    let left = span(Duration::from_millis(question.expires_at.saturating_sub(wall_time()).max(1000)));
    let mut facts = format!("<dt>Request<dd><code>{}</code>", text(&question.id));
    facts.extend(
        decision
            .is_none()
            .then(|| format!(r#"<dt>Expires<dd><time datetime="{time}" title="{time}">in {left}</time>"#)),
    );
    for (name, id) in [("Agent", &question.agent), ("Run", &question.run)] {
        facts.extend(id.as_ref().map(|id| format!("<dt>{name}<dd><bdi>{}</bdi>", text(&one_line(id, 300)))));
    }
    let body = Some(&question.body).filter(|body| !body.is_empty());
    let body =
        body.map(|body| format!(r#"<div class="body" dir="auto">{}</div>"#, text(body))).unwrap_or_default();
    let end = decision.map_or_else(|| form(question, token), verdict);
    format!(
        r#"<article class="card"><dl>{facts}</dl><blockquote><h2 dir="auto">{}</h2>{body}</blockquote>{end}</article>"#,
        text(&question.title)
    )
}

/// Enter in a field presses a form's first button, so that one is disabled.
fn form(question: &Question, token: &str) -> String {
    let (input, count) = match question.multiple {
        true => (r#"type="checkbox""#, "one or more"),
        false => (r#"type="radio" required"#, "one"),
    };
    let option = |Choice { id, label, detail }: &Choice| {
        let (id, label, detail) = (text(id), text(label), text(detail));
        format!(
            r#"<label class="option"><input {input} name="option" value="{id}"><span><bdi>{label}</bdi> <code>{id}</code><small dir="auto">{detail}</small></span></label>"#
        )
    };
    let options = match question.options.iter().map(option).collect::<String>() {
        none if none.is_empty() => none,
        options => format!("<fieldset><legend>Choose {count}</legend>{options}</fieldset>"),
    };
    format!(
        r#"<form method="post" action="approvals?approval={}"><button disabled hidden></button>{}{options}
<label class="field">Reason (optional)<input name="reason" maxlength="1000" autocomplete="off"></label>
<div class="actions"><button name="do" value="deny" class="deny" formnovalidate>Deny</button><button name="do" value="approve" class="primary">Approve</button></div></form>"#,
        text(&question.id),
        token_field(token)
    )
}

fn verdict(decision: &Decision) -> String {
    format!(r#"<p class="verdict {}" role="status">{}</p>"#, decision.status(), text(&decision.to_string()))
}

fn waiting(count: usize) -> String {
    match count {
        0 => "Nothing is waiting".into(),
        1 => "1 request is waiting".into(),
        _ => format!("{count} requests are waiting"),
    }
}

fn alert(failure: Option<&Failure>) -> String {
    failure
        .map(|failure| format!(r#"<p class="alert" role="alert">{}.</p>"#, text(&failure.message)))
        .unwrap_or_default()
}

fn token_field(token: &str) -> String {
    format!(r#"<input type="hidden" name="token" value="{token}">"#)
}

/// Safe in an element and in a quoted attribute. Invisible characters are spelt out.
fn text(raw: &str) -> String {
    let shown = raw.lines().map(visible).collect::<Vec<_>>().join("\n");
    shown.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
