//! `/ready` and `/metrics`. They need no token, so they hold no address and no text.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Map, json};

use super::Server;
use super::exchange::{Exchange, Response};
use crate::api::{ChannelStatus, Status};
use crate::engine::Engine;
use crate::office::{LATENCY_BOUNDS_MS, Latencies};

impl Server {
    pub(super) fn ready(&self, exchange: &Exchange) -> Result<Response, Response> {
        exchange.allow(&["GET", "HEAD"])?;
        let (mut channels, mut connected) = (Map::new(), true);
        for (name, channel) in self.services.switchboard.all() {
            let health = channel.health();
            connected &= health.connected;
            let problem = health.problem.map(|problem| problem.class);
            channels.insert(name, json!({"connected": health.connected, "problem": problem}));
        }
        let writable =
            !self.services.disk.full.load(Relaxed) && self.services.office.peek(Engine::has_disk_room)?;
        let ready = connected && writable;
        let body = json!({
            "ready": ready, "channel_ws_connected": connected, "ledger_writable": writable, "channels": channels,
        });
        Ok(Response::json(if ready { 200 } else { 503 }, &body))
    }

    pub(super) fn metrics(&self, exchange: &Exchange) -> Result<Response, Response> {
        if !self.services.settings().metrics {
            return Err(Response::error(404, "metrics are off; set http.metrics"));
        }
        exchange.allow(&["GET", "HEAD"])?;
        let text = exposition(&self.services.status()?, self.services.switchboard.latencies());
        Ok(Response::new(200, "text/plain; version=0.0.4; charset=utf-8", text))
    }
}

type Figure = fn(&ChannelStatus) -> f64;

/// Name, type, help, and the figure for one channel.
const BY_CHANNEL: [(&str, &str, &str, Figure); 6] = [
    ("ama2_channel_in_flight_depth", "gauge", "Sends under way.", |of| of.queue.in_flight as f64),
    ("ama2_channel_reconnects_total", "counter", "Reconnections.", |of| of.health.reconnects as f64),
    ("clawpost_connected", "gauge", "1 while its socket is open.", |of| of.health.connected.into()),
    ("clawpost_circuit_open", "gauge", "1 while its sends keep failing.", |of| of.queue.circuit_open.into()),
    ("clawpost_oldest_entry_seconds", "gauge", "Age of the oldest open message.", |of| {
        of.queue.oldest_ms.unwrap_or(0) as f64 / 1e3
    }),
    ("clawpost_troubled_entries", "gauge", "Entries that went wrong and are still listed.", |of| {
        of.queue.troubled.values().sum::<usize>() as f64
    }),
];

fn exposition(status: &Status, latencies: &Latencies) -> String {
    let mut out = Exposition::default();
    let channels =
        || status.channels.iter().map(|(name, channel)| (name, format!("channel=\"{name}\""), channel));
    out.family("ama2_channel_send_latency_ms", "histogram", "Time of one try at sending one part.");
    for (name, label, _) in channels() {
        let (histogram, mut count) = (latencies.of(name), 0);
        let bounds = LATENCY_BOUNDS_MS.iter().map(u64::to_string).chain(["+Inf".into()]);
        for (bound, in_bucket) in bounds.zip(histogram.buckets) {
            count += in_bucket;
            out.sample("_bucket", &format!("{label},le=\"{bound}\""), count);
        }
        out.sample("_sum", &label, histogram.total.as_secs_f64() * 1e3);
        out.sample("_count", &label, count);
    }
    for (name, kind, help, figure) in BY_CHANNEL {
        out.family(name, kind, help);
        channels().for_each(|(_, label, channel)| out.sample("", &label, figure(channel)));
    }
    out.family("clawpost_queue_depth", "gauge", "Open entries.");
    for (_, label, ChannelStatus { queue, .. }) in channels() {
        let stages = [
            ("waiting", queue.waiting),
            ("running", queue.running),
            ("outbox", queue.outbox),
            ("asking", queue.asking),
        ];
        stages.iter().for_each(|(stage, depth)| out.sample("", &format!("{label},stage=\"{stage}\""), depth));
    }
    out.family("clawpost_entries_total", "counter", "Entries that have ended.");
    for (_, label, channel) in channels() {
        for (outcome, count) in &channel.queue.totals {
            out.sample("", &format!("{label},outcome=\"{outcome}\""), count);
        }
    }
    out.family("clawpost_fsync_seconds", "summary", "Time spent writing and syncing the ledger.");
    out.sample("_sum", "", status.ledger.commit_seconds);
    out.sample("_count", "", status.ledger.commits);
    for (name, help, figure) in [
        ("clawpost_ledger_bytes", "Size of the ledger.", status.ledger.bytes),
        ("clawpost_agent_linked", "1 while an agent is linked.", status.agent.linked.into()),
        ("clawpost_healthy", "1 unless status says degraded.", status.healthy.into()),
    ] {
        out.family(name, "gauge", help);
        out.sample("", "", figure);
    }
    out.text
}

/// Prometheus's text format.
#[derive(Default)]
struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        self.text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: impl Display) {
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        self.text += &format!("{}{suffix}{labels} {value}\n", self.family);
    }
}
