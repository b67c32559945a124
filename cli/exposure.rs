//! Who can reach the cluster of `slotwise up`, and by which name.

use anyhow::ensure;
use slotwise_admin::local::{LOOPBACK, Layout};
use slotwise_transport::security;

use crate::credentials::Protection;

const EVERY_INTERFACE: &str = "0.0.0.0";

#[derive(clap::Args)]
pub struct Exposure {
    /// Where to listen; 0.0.0.0 is for a container, and needs a password or --protected-mode no
    #[arg(long, default_value = LOOPBACK, value_parser = [LOOPBACK, EVERY_INTERFACE])]
    bind: String,
    /// The name to which cluster and Sentinel clients are sent [default: 127.0.0.1]
    #[arg(long, value_name = "HOST", value_parser = parse_host)]
    announce: Option<String>,
    #[command(flatten)]
    protection: Protection,
}

fn parse_host(text: &str) -> anyhow::Result<String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    ensure!(is_plain && !text.is_empty(), "give a host name or an IPv4 address, without a port");
    Ok(text.into())
}

impl Exposure {
    /// The processes still reach each other on loopback, so a directory works with any exposure.
    pub fn apply(&self, layout: &mut Layout) -> anyhow::Result<()> {
        let has_password = security::current().password.is_some();
        ensure!(
            self.bind == LOOPBACK || has_password || !self.protection.protected_mode,
            "without a password, protected mode would refuse every client from elsewhere; give \
             --password-file or SLOTWISE_PASSWORD, or --protected-mode no on a network that you trust"
        );
        layout.interface = Some(self.bind.clone());
        layout.is_protected = self.protection.protected_mode;
        self.protection.install();
        if let Some(host) = &self.announce {
            let options = [
                "--cluster-announce-hostname",
                host,
                "--cluster-preferred-endpoint-type",
                "hostname",
            ];
            layout.node_options.splice(..0, options.map(String::from));
        }
        Ok(())
    }

    pub fn interface(&self) -> &str {
        &self.bind
    }

    pub fn host_for_clients(&self) -> &str {
        self.announce.as_deref().unwrap_or(LOOPBACK)
    }

    pub fn warning(&self) -> Option<&'static str> {
        let is_open = !self.protection.protected_mode && security::current().password.is_none();
        (is_open && self.bind != LOOPBACK).then_some(
            "There is no password, so whoever reaches these ports can read and change everything.\n\
             Publish a container's ports on 127.0.0.1 alone, or set SLOTWISE_PASSWORD.\n",
        )
    }
}
