//! What an operator says about TLS.

use std::path::{Path, PathBuf};
use std::str::FromStr;

/// PEM files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TlsFiles {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub authority: Option<PathBuf>,
}

/// Only a node has more than `files` and `clients`. Text is as in `redis.conf`, and may be empty.
#[derive(Clone, Default, PartialEq)]
pub struct TlsOptions {
    pub files: TlsFiles,
    pub clients: ClientCertificates,
    pub key_password: Vec<u8>,
    /// To show when this process connects, in place of the other.
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub client_key_password: Vec<u8>,
    pub authority_directory: Option<PathBuf>,
    pub protocols: String,
    pub ciphers: String,
    pub ciphersuites: String,
    pub prefers_own_ciphers: bool,
    pub forgets_sessions: bool,
}

impl TlsOptions {
    /// All files that it stands for at present.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let TlsFiles { certificate, key, .. } = &self.files;
        let own = [certificate, key, &self.client_certificate, &self.client_key];
        own.into_iter().flatten().cloned().chain(self.authorities().unwrap_or_default()).collect()
    }

    pub(super) fn authorities(&self) -> std::io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        if let Some(directory) = &self.authority_directory {
            for entry in directory.read_dir()? {
                paths.extend(Some(entry?.path()).filter(|it| is_hashed(it) && it.exists()));
            }
        }
        paths.sort();
        paths.extend(self.files.authority.clone());
        Ok(paths)
    }
}

/// OpenSSL trusts only what `openssl rehash` has named, and other certificates may lie beside it.
fn is_hashed(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    name.is_some_and(|(hash, count)| {
        hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok() && count.parse::<u32>().is_ok()
    })
}

/// Whether applications must show a certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientCertificates {
    #[default]
    Required,
    Optional,
    Ignored,
}

impl ClientCertificates {
    /// The values of `tls-auth-clients`.
    pub const NAMES: [(&str, Self); 3] =
        [("yes", Self::Required), ("optional", Self::Optional), ("no", Self::Ignored)];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

impl FromStr for ClientCertificates {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::NAMES.iter().find(|(name, _)| text.eq_ignore_ascii_case(name));
        found.map(|(_, choice)| *choice).ok_or("choose yes, no or optional")
    }
}
