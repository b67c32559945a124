//! Reading certificates and keys, and what a certificate says.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use pkcs8::EncryptedPrivateKeyInfo;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::CertifiedKey;
use x509_cert::Certificate;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, pem};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::failures::explain;

/// `prefix` starts the names of the options that give these.
pub fn read_pair(
    prefix: &str,
    files: [Option<&Path>; 2],
    password: &[u8],
    provider: &CryptoProvider,
) -> Result<Option<CertifiedKey>> {
    let (certificate, key) = match files {
        [Some(certificate), Some(key)] => (certificate, key),
        [None, None] => return Ok(None),
        _ => bail!("{prefix}-cert-file and {prefix}-key-file go together"),
    };
    let secret = read_key(prefix, key, password)
        .with_context(|| format!("cannot read a PEM key from {}", key.display()))?;
    let pair = CertifiedKey::from_der(read_all(certificate)?, secret, provider)
        .map_err(|error| anyhow!(explain(&error)))
        .with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))?;
    Ok(Some(pair))
}

fn read_key(prefix: &str, path: &Path, password: &[u8]) -> Result<PrivateKeyDer<'static>> {
    const BEGIN: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
    const END: &str = "-----END ENCRYPTED PRIVATE KEY-----";
    let text = String::from_utf8_lossy(&std::fs::read(path)?).into_owned();
    ensure!(
        !text.contains("Proc-Type: 4,ENCRYPTED"),
        "it is encrypted in OpenSSL's old way; convert it with `openssl pkcs8 -topk8`"
    );
    let Some((body, _)) = text.split_once(BEGIN).and_then(|(_, rest)| rest.split_once(END)) else {
        return Ok(PrivateKeyDer::from_pem_slice(text.as_bytes())?);
    };
    ensure!(!password.is_empty(), "it is encrypted; a node takes {prefix}-key-file-pass");
    let section = [BEGIN, body, END].concat();
    let (_, encrypted) = pem::decode_vec(section.as_bytes()).map_err(|error| anyhow!("{error}"))?;
    let key = EncryptedPrivateKeyInfo::from_der(&encrypted)
        .map_err(|_| anyhow!("its encryption is unknown; convert it with `openssl pkcs8 -topk8`"))?
        .decrypt(password)
        .map_err(|error| anyhow!("{prefix}-key-file-pass does not decrypt it ({error})"))?;
    Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
}

pub fn read_all(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found =
        found.with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(!found.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(found)
}

pub fn expiry(certificate: &CertificateDer) -> Option<SystemTime> {
    let validity = Certificate::from_der(certificate).ok()?.tbs_certificate.validity;
    Some(SystemTime::UNIX_EPOCH + validity.not_after.to_unix_duration())
}

/// What a client's certificate calls its holder.
#[derive(Default)]
pub struct PeerNames {
    pub common: Option<Vec<u8>>,
    pub uris: Vec<Vec<u8>>,
}

impl PeerNames {
    pub(in crate::net) fn of(certificate: &CertificateDer) -> Option<PeerNames> {
        let certificate = Certificate::from_der(certificate).ok()?.tbs_certificate;
        let mut subject = certificate.subject.0.iter().flat_map(|part| part.0.iter());
        let common = subject.find(|it| it.oid == COMMON_NAME).map(|it| it.value.value().to_vec());
        let others = certificate.get::<SubjectAltName>().ok().flatten();
        let uris =
            others.into_iter().flat_map(|(_, names)| names.0).filter_map(|name| match name {
                GeneralName::UniformResourceIdentifier(uri) => Some(uri.as_bytes().to_vec()),
                _ => None,
            });
        Some(PeerNames { common, uris: uris.collect() })
    }
}
