//! The kinds of value that a [`Block`] can hold. Each reads the same from the file and from a variable.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde_json::Value;

use super::{Block, ConfigError};

type Setting<T> = Result<Option<T>, ConfigError>;

impl Block<'_> {
    /// Trimmed text. A number or a boolean reads as it is written.
    pub fn text(&mut self, key: &str) -> Setting<String> {
        let in_file = self.raw(key);
        match self.deciding_variable(key) {
            Some(name) => Ok(self.variable(name).map(String::from)),
            None => in_file.map(|value| self.scalar(key, value)).transpose(),
        }
    }

    pub fn flag(&mut self, key: &str) -> Setting<bool> {
        self.parsed(key, |text| match text.to_ascii_lowercase().as_str() {
            "true" | "1" | "yes" | "on" => Ok(true),
            "false" | "0" | "no" | "off" => Ok(false),
            _ => Err("must be true or false".into()),
        })
    }

    pub fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        key: &str,
        range: RangeInclusive<T>,
    ) -> Setting<T> {
        self.parsed(key, |text| {
            text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
                let kind = if "0.5".parse::<T>().is_ok() { "number" } else { "whole number" };
                format!("must be a {kind} from {} to {}", range.start(), range.end())
            })
        })
    }

    pub fn millis(&mut self, key: &str, range: RangeInclusive<u64>) -> Setting<Duration> {
        Ok(self.number(key, range)?.map(Duration::from_millis))
    }

    /// An array, or text with commas between the items. Empty items are left out.
    pub fn list(&mut self, key: &str) -> Setting<Vec<String>> {
        let items: Option<Vec<String>> = match self.raw(key) {
            Some(Value::Array(items)) if self.deciding_variable(key).is_none() => {
                Some(items.iter().map(|item| self.scalar(key, item)).collect::<Result<_, _>>()?)
            }
            _ => self.text(key)?.map(|text| text.split(',').map(|item| item.trim().into()).collect()),
        };
        Ok(items.map(|items| items.into_iter().filter(|item| !item.is_empty()).collect()))
    }

    /// One of the named values, in any letter case.
    pub fn choice<T: Clone>(&mut self, key: &str, choices: &[(&str, T)]) -> Setting<T> {
        self.parsed(key, |text| {
            let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
            chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                format!("must be one of: {}", names.join(", "))
            })
        })
    }

    /// `~` is the user's home, and a relative path starts beside the config file.
    pub fn path(&mut self, key: &str) -> Setting<PathBuf> {
        let source = self.source;
        self.parsed(key, |text| source.locate(text))
    }

    /// Text put through `parse`, whose error says what the value must be.
    pub fn parsed<T>(&mut self, key: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Setting<T> {
        self.text(key)?.map(|text| parse(&text).map_err(|why| self.invalid(key, why))).transpose()
    }

    fn scalar(&self, key: &str, value: &Value) -> Result<String, ConfigError> {
        match value {
            Value::String(text) => self.source.expand(text.trim()).map_err(|why| self.invalid(key, why)),
            // Rust prints 6e4 as 60000, which then parses as a whole number.
            Value::Number(number) if number.is_f64() => Ok(number.as_f64().unwrap_or_default().to_string()),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            Value::Array(_) => Err(self.invalid(key, "has a list where a single value belongs")),
            Value::Object(_) => Err(self.invalid(key, "has an object where a single value belongs")),
            Value::Null => Ok(String::new()),
        }
    }
}
