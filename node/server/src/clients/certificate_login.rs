//! `tls-auth-clients-user`: a client is the user that its certificate names.

use std::cell::Cell;

use slotwise_core::config::{CertificateField, Config};
use slotwise_core::{Node, SessionId};
use slotwise_transport::net::{Introduction, Socket};

/// A session begins before its handshake, so the login waits for the first bytes after that.
pub struct CertificateLogin {
    field: CertificateField,
    introduction: Introduction,
    is_done: Cell<bool>,
}

impl CertificateLogin {
    pub fn expect(config: &Config, socket: &mut Socket) -> Option<Box<CertificateLogin>> {
        let (field, introduction) = (config.tls_auth_clients_user?, socket.introduction()?);
        Some(Box::new(CertificateLogin { field, introduction, is_done: false.into() }))
    }

    pub fn is_due(&self) -> bool {
        !self.is_done.get() && self.introduction.get().is_some()
    }

    #[cold]
    pub fn complete(&self, node: &mut Node, session: SessionId) {
        self.is_done.set(true);
        if let Some(names) = self.introduction.get() {
            let names = match self.field {
                CertificateField::CommonName => names.common.as_slice(),
                CertificateField::Uri => &names.uris,
            };
            node.sign_in_by_certificate(session, names);
        }
    }
}
