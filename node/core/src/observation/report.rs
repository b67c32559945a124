//! The text of `INFO`, to which each part adds its own fields.

use std::fmt::{Display, Write};
use std::time::Duration;

use slotwise_wire::text::{human_bytes, on_one_line};

#[derive(Default)]
pub struct Report(String);

impl Report {
    pub fn add(&mut self, name: impl Display, value: impl Display) {
        let value = value.to_string();
        write!(self.0, "{name}:{}\r\n", on_one_line(&value))
            .expect("writing to a string cannot fail");
    }

    pub fn flag(&mut self, name: &str, value: bool) {
        self.add(name, u8::from(value));
    }

    pub fn bytes(&mut self, name: &str, bytes: usize) {
        self.add(name, bytes);
        self.add(format_args!("{name}_human"), human_bytes(bytes as u64));
    }

    /// Whole seconds, or -1 for none.
    pub fn seconds(&mut self, name: &str, duration: Option<Duration>) {
        self.add(name, duration.map_or(-1, |duration| duration.as_secs() as i64));
    }

    pub fn status(&mut self, name: &str, failed: bool) {
        self.add(name, if failed { "err" } else { "ok" });
    }

    pub fn begin_section(&mut self, title: &str) {
        self.0 += &format!("{}# {title}\r\n", if self.0.is_empty() { "" } else { "\r\n" });
    }

    pub fn into_text(self) -> String {
        self.0
    }
}
