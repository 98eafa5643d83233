//! AMA2 over HTTP: a tool by its REST route or by the hosted one, and what an answer comes to.

use std::io::{Cursor, Read};

use http::Method;
use serde_json::{Value, json};

use super::wire::frames::Refusal;
use super::wire::routes::{self, IDEMPOTENCY_HEADER};
use super::wire::tools::{self, Tool};
use super::wire::{self, RUNTIME_HEADER, Routing, STALE_READ_TOKEN, Unreadable};
use crate::failure::Failure;
use crate::net::{Http, Request, Response, Url};
use crate::redact::Secret;

const MAX_ANSWER: u64 = 4 << 20;
const MAX_ERROR: u64 = 16 << 10;
const READ_AND_SEND_ROUNDS: usize = 3;

pub struct Api<'a> {
    pub http: &'a dyn Http,
    pub base: Url,
    pub credential: Option<Secret>,
    /// Set when tools go by the hosted route.
    pub runtime_id: Option<String>,
    /// Is told of an answer that cannot be read: why, and its text.
    pub keep: Option<&'a dyn Keeper>,
}

pub trait Keeper {
    fn keep(&self, problem: &str, text: &str);
}

/// What makes a writing call safe to repeat.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub key: &'a str,
    /// Only the hosted route needs it.
    pub delivery: Option<&'a Routing>,
}

impl Api<'_> {
    pub fn call(&self, tool: &Tool, arguments: &Value, scope: Scope) -> Result<Value, Refusal> {
        self.call_for(tool, arguments, scope, |answer| Ok(answer.clone()))
    }

    /// Runs a tool, and takes from its answer what `pick` wants.
    pub fn call_for<T>(
        &self,
        tool: &Tool,
        arguments: &Value,
        scope: Scope,
        pick: impl FnOnce(&Value) -> Result<T, Unreadable>,
    ) -> Result<T, Refusal> {
        let request = match &self.runtime_id {
            Some(runtime_id) => {
                let delivery = scope.delivery.filter(|_| tool.writes).map(|routing| (routing, scope.key));
                self.request(Method::POST, &routes::hosted_tool(tool.name), None)
                    .header(RUNTIME_HEADER, runtime_id)
                    .bytes("application/json", routes::hosted_call(arguments, delivery))
            }
            None => {
                let (method, path, body) = tool.route(arguments);
                let request = self.request(method, &path, body);
                if tool.writes { request.header(IDEMPOTENCY_HEADER, scope.key) } else { request }
            }
        };
        self.exchange(tool.name, request, pick)
    }

    /// Sends with a fresh read token, which goes stale if someone posts in between.
    pub fn read_then_send(&self, mut arguments: Value, scope: Scope) -> Result<Value, Refusal> {
        let thread = json!({tools::THREAD_ID: arguments[tools::THREAD_ID]});
        let mut rounds = 1;
        loop {
            let token = |read: &Value| routes::read_token(read).map(Value::from);
            arguments[tools::READ_TOKEN] = self.call_for(&tools::READ, &thread, scope, token)?;
            match self.call(&tools::SEND, &arguments, scope) {
                Err(refusal) if refusal.code == STALE_READ_TOKEN && rounds < READ_AND_SEND_ROUNDS => {
                    rounds += 1
                }
                result => return result,
            }
        }
    }

    pub fn request(&self, method: Method, path: &str, body: Option<Value>) -> Request {
        let mut request = Request::new(method, self.base.join(path));
        if let Some(credential) = &self.credential {
            request = request.bearer(credential);
        }
        match body {
            Some(body) => request.json(&body),
            None => request,
        }
    }

    /// An answer that cannot be read is a transient failure: a portal or a broken proxy may have sent it.
    pub fn exchange<T>(
        &self,
        subject: &str,
        request: Request,
        pick: impl FnOnce(&Value) -> Result<T, Unreadable>,
    ) -> Result<T, Refusal> {
        let response = self.http.send(request)?;
        if !response.is_success() {
            return Err(refusal(response));
        }
        let bytes = response.bytes(MAX_ANSWER)?;
        let text = String::from_utf8_lossy(&bytes);
        routes::answer(&text).and_then(|answer| pick(&answer)).map_err(|fault| {
            let problem = format!("the answer to {subject} {fault}");
            if let Some(keeper) = self.keep {
                keeper.keep(&problem, &text);
            }
            Failure::transient(problem).into()
        })
    }
}

fn refusal(mut response: Response) -> Refusal {
    let mut body = Vec::new();
    // A body that breaks off still leaves the status to report.
    let _ = response.body.by_ref().take(MAX_ERROR).read_to_end(&mut body);
    let code = routes::error_code(&body);
    let failure = Response { body: Box::new(Cursor::new(body)), ..response }.into_failure();
    Refusal { failure: Failure { class: wire::class_of(&code).unwrap_or(failure.class), ..failure }, code }
}
