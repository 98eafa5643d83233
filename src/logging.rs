//! The log: one redacted line for each record, plain or as Pino's JSON, on standard error or in a capped file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use env_logger::{Logger, Target};
use jiff::Timestamp;
use log::kv::{self, VisitSource};
use log::{Level, LevelFilter, Log, Metadata, Record};
use serde_json::{Map, Value, json};

use crate::config::{Block, ConfigError};
use crate::redact::{REDACTED, redact};
use crate::text::one_line;

#[derive(Clone, Debug, PartialEq)]
pub struct LogSettings {
    pub level: LevelFilter,
    pub format: Format,
    /// Standard error if `None`.
    pub file: Option<PathBuf>,
    /// At this size the file becomes `FILE.1`, which replaces the one before.
    pub max_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Plain,
    Json,
}

impl LogSettings {
    /// Reads `log` from the top of the config.
    pub fn read(root: &mut Block) -> Result<Self, ConfigError> {
        let (mut log, default) = (root.block("log")?, Self::default());
        let formats = [("plain", Format::Plain), ("json", Format::Json)];
        let settings = Self {
            level: log.choice("level", &LEVELS)?.unwrap_or(default.level),
            format: log.choice("format", &formats)?.unwrap_or(default.format),
            file: log.path("file")?,
            max_bytes: log.number("maxBytes", 4096..=1 << 40)?.unwrap_or(default.max_bytes),
        };
        log.finish().map(|()| settings)
    }
}

impl Default for LogSettings {
    fn default() -> Self {
        Self { level: LevelFilter::Info, format: Format::Plain, file: None, max_bytes: 10 << 20 }
    }
}

/// Starts the log, or changes its settings. If the file cannot be opened, the log stays as it was.
pub fn init(settings: &LogSettings) -> Result<(), ConfigError> {
    let target = match &settings.file {
        None => Target::Stderr,
        Some(path) => {
            Target::Pipe(Box::new(CappedFile::open(path, settings.max_bytes).map_err(|error| {
                ConfigError::new("log.file", format!("{} cannot be written: {error}", path.display()))
            })?))
        }
    };
    let format = settings.format;
    let logger = env_logger::Builder::new()
        // Libraries log whole frames and headers.
        .filter_module(env!("CARGO_CRATE_NAME"), settings.level)
        .format(move |out, record| writeln!(out, "{}", format.line(record)))
        .target(target)
        .build();
    *CURRENT.0.write().unwrap_or_else(PoisonError::into_inner) = Some(logger);
    // This fails on each call after the first, when `CURRENT` is in place already.
    let _ = log::set_logger(&CURRENT);
    log::set_max_level(settings.level);
    Ok(())
}

const LEVELS: [(&str, LevelFilter); 7] = [
    ("error", LevelFilter::Error),
    ("warn", LevelFilter::Warn),
    ("info", LevelFilter::Info),
    ("debug", LevelFilter::Debug),
    ("trace", LevelFilter::Trace),
    ("off", LevelFilter::Off),
    ("silent", LevelFilter::Off),
];

/// For a message, and for each value.
const MAX_CHARS: usize = 2_000;

/// Values under these keys are hidden whatever they look like.
const SECRET_KEYS: [&str; 6] = ["apikey", "api_key", "credential", "bearer", "authorization", "cookie"];

static CURRENT: Swappable = Swappable(RwLock::new(None));

/// `log` takes a logger only once, so it gets this one.
struct Swappable(RwLock<Option<Logger>>);

impl Log for Swappable {
    fn enabled(&self, metadata: &Metadata) -> bool {
        self.0.read().unwrap_or_else(PoisonError::into_inner).iter().any(|logger| logger.enabled(metadata))
    }

    fn log(&self, record: &Record) {
        self.0.read().unwrap_or_else(PoisonError::into_inner).iter().for_each(|logger| logger.log(record));
    }

    fn flush(&self) {}
}

impl Format {
    fn line(self, record: &Record) -> String {
        let (now, message) = (Timestamp::now(), clean(&record.args().to_string()));
        let mut members = Members(Map::new());
        // Our visitor never fails.
        let _ = record.key_values().visit(&mut members);
        if self == Self::Plain {
            let pairs: String =
                members.0.iter().map(|(key, value)| format!(" {key}={}", bare(value))).collect();
            return format!("{now:.3} {:5} {message}{pairs}", record.level());
        }
        let level = match record.level() {
            Level::Trace => 10,
            Level::Debug => 20,
            Level::Info => 30,
            Level::Warn => 40,
            Level::Error => 50,
        };
        let (time, pid) = (now.as_millisecond(), std::process::id());
        let mut line =
            json!({ "level": level, "time": time, "pid": pid, "name": "clawpost", "msg": message });
        for (key, value) in members.0 {
            let free = if line.get(&key).is_some() { format!("_{key}") } else { key };
            line[free] = value;
        }
        line.to_string()
    }
}

fn clean(text: &str) -> String {
    one_line(&redact(text), MAX_CHARS)
}

/// Without quotes where it cannot pass for another pair.
fn bare(value: &Value) -> String {
    let simple = value.as_str().filter(|text| !text.is_empty() && !text.contains([' ', '"', '=']));
    simple.map_or_else(|| value.to_string(), String::from)
}

struct Members(Map<String, Value>);

impl<'kv> VisitSource<'kv> for Members {
    fn visit_pair(&mut self, key: kv::Key<'kv>, value: kv::Value<'kv>) -> Result<(), kv::Error> {
        let json = if SECRET_KEYS.iter().any(|secret| secret.eq_ignore_ascii_case(key.as_str())) {
            REDACTED.into()
        } else {
            (value.to_bool().map(Value::from))
                .or_else(|| value.to_u64().map(Value::from))
                .or_else(|| value.to_i64().map(Value::from))
                .or_else(|| value.to_f64().map(Value::from))
                .unwrap_or_else(|| clean(&value.to_string()).into())
        };
        self.0.insert(key.to_string(), json);
        Ok(())
    }
}

struct CappedFile {
    path: PathBuf,
    file: File,
    max_bytes: u64,
}

impl CappedFile {
    fn open(path: &Path, max_bytes: u64) -> io::Result<Self> {
        let file = File::options().append(true).create(true).mode(0o600).open(path)?;
        Ok(Self { path: path.into(), file, max_bytes })
    }
}

impl Write for CappedFile {
    /// env_logger writes a whole line at a time, so no line is split between the two files.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let size = self.file.metadata()?.len();
        if size > 0 && size + line.len() as u64 > self.max_bytes {
            // Where the file cannot be moved, starting it afresh still keeps the cap.
            if fs::rename(&self.path, self.path.with_added_extension("1")).is_err() {
                self.file.set_len(0)?;
            }
            *self = Self::open(&self.path, self.max_bytes)?;
        }
        self.file.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
