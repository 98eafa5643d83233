//! The frames that an agent sends. `docs/link.md` describes both directions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::Failure;
use crate::office::Address;
use crate::text::count_values;

pub const VERSION: u64 = 1;
/// The most that one `read` gives or one `write` takes.
pub const CHUNK: usize = 192 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Hello {
    pub link: u64,
    pub boot: String,
    pub name: Option<String>,
    pub owners: Option<Vec<String>>,
    pub workspace_only: bool,
    pub plugin: Option<String>,
    #[serde(skip_serializing)]
    pub secrets: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    Hello(Hello),
    Reply {
        turn: String,
        index: u32,
        #[serde(default)]
        last: bool,
        #[serde(flatten)]
        content: Content,
    },
    Tool {
        turn: String,
    },
    End {
        turn: String,
        outcome: EndOutcome,
        error: Option<String>,
        #[serde(default)]
        tool_ran: bool,
    },
    Send {
        key: String,
        channel: String,
        turn: Option<String>,
        #[serde(flatten)]
        address: Address,
        #[serde(flatten)]
        content: Content,
    },
    Call {
        key: String,
        channel: String,
        tool: String,
        #[serde(default)]
        args: Value,
        turn: Option<String>,
        #[serde(default)]
        owner: bool,
    },
    Read {
        file: String,
        #[serde(default)]
        offset: u64,
    },
    Write {
        data: String,
        upload: Option<Value>,
    },
    #[serde(other)]
    Unknown,
}

impl Request {
    pub fn parse(line: &[u8]) -> Result<Self, Failure> {
        count_values(line).map_err(|why| Failure::invalid(format!("the request {why}")))?;
        serde_json::from_slice(line).map_err(Failure::invalid)
    }
}

#[derive(Debug, Deserialize)]
pub struct Content {
    #[serde(default)]
    pub text: String,
    #[serde(default)]
    pub files: Vec<Offered>,
}

#[derive(Debug, Deserialize)]
pub struct Offered {
    pub upload: Option<Value>,
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub media_type: Option<String>,
    pub error: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EndOutcome {
    Done,
    Silent,
    Error,
    Lost,
}
