//! A fresh authority, and a certificate that it has signed for the loopback address.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use slotwise_transport::net::{Tls, TlsFiles};
use tempfile::TempDir;

pub struct Certificates(TempDir);

impl Certificates {
    pub fn generate() -> Certificates {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (own, key) =
            (CertificateParams::new(["127.0.0.1".into()]), KeyPair::generate().unwrap());
        let certificate = own.unwrap().signed_by(&key, &authority).unwrap();
        let directory = tempfile::tempdir().unwrap();
        for (name, pem) in
            [("ca", authority.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())]
        {
            fs::write(directory.path().join(name), pem).unwrap();
        }
        Certificates(directory)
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
