//! A fresh authority, and a certificate that it has signed for the loopback address.

use std::fs;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use slotwise_transport::net::{Tls, TlsFiles};
use tempfile::TempDir;

pub struct Certificates(TempDir);

impl Certificates {
    pub fn generate() -> Certificates {
        Certificates::expiring_in(2200)
    }

    /// The certificate runs out as that year begins. It calls its holder `ann`, and by a URI.
    pub fn expiring_in(year: i32) -> Certificates {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, format!("{}", rand::random::<u64>()));
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (mut own, key) =
            (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
        own.not_after = rcgen::date_time_ymd(year, 1, 1);
        own.distinguished_name.push(DnType::CommonName, "ann");
        own.subject_alt_names.push(SanType::URI("spiffe://shop/ann".try_into().unwrap()));
        let certificate = own.signed_by(&key, &authority).unwrap();
        let directory = tempfile::tempdir().unwrap();
        for (name, pem) in
            [("ca", authority.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())]
        {
            fs::write(directory.path().join(name), pem).unwrap();
        }
        Certificates(directory)
    }

    /// The files are called `ca`, `cert` and `key`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// For a node or any other command.
    pub fn options(&self) -> String {
        let at = self.0.path().display();
        format!("--tls-ca-cert-file {at}/ca --tls-cert-file {at}/cert --tls-key-file {at}/key")
    }

    /// A client that trusts this authority, and shows the certificate of `identity` if there is one.
    pub fn client(&self, identity: Option<&Certificates>) -> Tls {
        let own = |name| identity.map(|identity| identity.0.path().join(name));
        let files = TlsFiles {
            certificate: own("cert"),
            key: own("key"),
            authority: Some(self.0.path().join("ca")),
        };
        Tls::load(files, Default::default()).unwrap()
    }
}
