//! Requests to a process's HTTP port.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use slotwise_transport::net::{Blocking, Tls};

use super::PATIENCE;

#[derive(Clone)]
pub struct Http<'a> {
    pub port: u16,
    pub tls: Option<&'a Tls>,
    /// Whole lines.
    pub headers: String,
}

impl<'a> Http<'a> {
    pub fn to(port: u16) -> Http<'a> {
        Http { port, tls: None, headers: String::new() }
    }

    /// Takes `user:password`.
    pub fn signed(&self, login: &str) -> Http<'a> {
        self.with(&format!("Authorization: Basic {}", BASE64_STANDARD.encode(login)))
    }

    pub fn with(&self, header: &str) -> Http<'a> {
        Http { headers: format!("{}{header}\r\n", self.headers), ..*self }
    }

    /// The status and the body. The status is 0 if no HTTP comes back.
    pub fn request(&self, method: &str, path: &str) -> (u16, String) {
        let mut response = Vec::new();
        if let Ok(mut socket) = Blocking::connect("127.0.0.1", self.port, self.tls, PATIENCE) {
            let request = format!("{method} {path} HTTP/1.0\r\n{}\r\n", self.headers);
            socket.write_all(request.as_bytes()).ok();
            socket.read_to_end(&mut response).ok();
        }
        let response = String::from_utf8_lossy(&response);
        let status = response.split(' ').nth(1).and_then(|code| code.parse().ok());
        (status.unwrap_or(0), response.split_once("\r\n\r\n").unwrap_or_default().1.into())
    }

    pub fn status(&self, path: &str) -> u16 {
        self.request("GET", path).0
    }

    pub fn body(&self, path: &str) -> String {
        self.request("GET", path).1
    }

    /// Takes a name without its prefix, and any labels.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let start = format!("slotwise_{series} ");
        self.body("/metrics").lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
    }
}
