//! The page in headless Chromium. With `CLAWPOST_SCREENSHOTS=DIR`, pictures of each step are saved there.

use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use base64::Engine as _;
use fakes::rig::Process;
use fakes::wait::until;
use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use super::{Desk, assert_has, connect};

#[test]
#[ignore = "needs chromium on PATH"]
fn the_owner_signs_in_reads_and_answers() {
    let desk = Desk::new();
    let _daemon = desk.rig.start();
    let hostile = "</div><script>document.title='ran'</script><img src=x> \"&amp;\"\n  Request: qfake";
    desk.question(json!({"title": format!("<b>{}</b>\u{202e}", "W".repeat(90)), "body": hostile}));
    let options = json!([
        {"id": "eu", "label": "Europe", "detail": "12 hosts, quiet until 06:00"},
        {"id": "us", "label": "America", "detail": "30 hosts, at peak traffic"},
    ]);
    let body = "All 412 tests pass.\nOne migration adds an index to orders.";
    let id = desk.question(json!({"title": "Deploy shop v2.4.0?", "body": body, "agent": "release", "run": "build-1873", "options": options}));

    let mut browser = Browser::start(&desk.rig.scratch("profile"));
    browser.call(
        "Page.navigate",
        json!({"url": format!("http://{}/approvals?approval={id}", desk.rig.http_address())}),
    );
    browser.wait_for("Sign in");
    browser.fill("[name=secret]", "wrong");
    browser.click(".primary");
    browser.wait_for("not the owner's secret");
    browser.look("sign-in");
    browser.fill("[name=secret]", &desk.secret);
    browser.click(".primary");
    browser.wait_for("Deploy shop v2.4.0?");
    browser.click("[value=eu]");
    browser.look("request");
    browser.fill("[name=reason]", "Europe first ✓");
    browser.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": "Enter", "text": "\r"}));
    browser.click("[value=approve]");
    browser.wait_for("This request has ended");
    browser.look("approved");
    let by = "the owner, on the web page";
    assert_eq!(
        desk.decisions(),
        [json!({"outcome": "approved", "by": by, "reason": "Europe first ✓", "selected": ["eu"]})]
    );

    browser.click("nav a");
    browser.wait_for("</b>\\u{202e}");
    browser.look("list");
    assert_eq!(browser.evaluate("document.querySelector('.body').innerText"), hostile);
    assert_eq!(browser.evaluate("document.querySelectorAll('script, img, b').length"), 0);
    assert_eq!(browser.evaluate("performance.getEntriesByType('resource').length"), 0);
    assert_has(browser.evaluate("getComputedStyle(document.body).fontFamily").as_str().unwrap(), "system-ui");
    browser.click("[value=deny]");
    browser.wait_for("This request has ended");
    assert_eq!(desk.decisions()[1]["outcome"], "rejected");
    browser.click("[value=sign-out]");
    browser.wait_for("Sign in");
}

/// One tab, over the DevTools protocol.
struct Browser {
    socket: WebSocket<TcpStream>,
    session: Value,
    _process: Process,
}

impl Browser {
    fn start(profile: &Path) -> Self {
        let mut command = Command::new("chromium");
        command.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
        command.args([
            "--disable-background-networking",
            "--disable-component-update",
            "--remote-debugging-port=0",
        ]);
        command.args(["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]);
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", profile.display())).stderr(Stdio::null());
        let process = Process::start(&mut command);
        let (address, path) = until("Chromium to listen", || {
            let found = std::fs::read_to_string(profile.join("DevToolsActivePort")).ok()?;
            found.split_once('\n').map(|(port, path)| (format!("127.0.0.1:{port}"), path.to_owned()))
        });
        let (socket, _) = tungstenite::client(format!("ws://{address}{path}"), connect(&address)).unwrap();
        let mut browser = Self { socket, session: Value::Null, _process: process };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session =
            browser.call("Target.attachToTarget", json!({"targetId": tab, "flatten": true}))["sessionId"]
                .take();
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut call = json!({"id": 1, "method": method, "params": params});
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        self.socket.send(Message::text(call.to_string())).unwrap();
        loop {
            let mut frame: Value =
                serde_json::from_str(self.socket.read().unwrap().to_text().unwrap()).unwrap();
            if frame["id"] == 1 {
                return frame["result"].take();
            }
        }
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression}))["result"]["value"].take()
    }

    fn wait_for(&mut self, text: &str) {
        let shown =
            format!("document.readyState == 'complete' && document.body.innerText.includes({})", json!(text));
        until(text, || self.evaluate(&shown) == true);
    }

    fn click(&mut self, selector: &str) {
        assert_eq!(
            self.evaluate(&format!("document.querySelector({}).click(), true", json!(selector))),
            true
        );
    }

    fn fill(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!("document.querySelector({}).focus()", json!(selector)));
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Checks that nothing sticks out, on a phone or a desktop.
    fn look(&mut self, name: &str) {
        for (width, height, scheme) in
            [(375, 760, "light"), (375, 760, "dark"), (1100, 760, "dark"), (1100, 760, "light")]
        {
            let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
            self.call("Emulation.setDeviceMetricsOverride", metrics);
            self.call(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            );
            assert!(
                self.evaluate("document.documentElement.scrollWidth").as_u64().unwrap() <= width,
                "{name} at {width}"
            );
            if let Some(dir) = std::env::var_os("CLAWPOST_SCREENSHOTS") {
                let picture = self.call("Page.captureScreenshot", json!({}));
                let bytes =
                    base64::engine::general_purpose::STANDARD.decode(picture["data"].as_str().unwrap());
                std::fs::write(Path::new(&dir).join(format!("{name}-{width}-{scheme}.png")), bytes.unwrap())
                    .unwrap();
            }
        }
    }
}
