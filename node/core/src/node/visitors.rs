//! What the node tells those who come by HTTP.

use std::collections::BTreeMap;

use slotwise_wire::command::{self, Spec};

use super::{Handle, commands};
use crate::observation::stats::Stats;
use crate::replication::ReplicaLag;
use crate::session::{Kind, Session};
use crate::user::DEFAULT;

#[derive(Clone, Copy, PartialEq)]
pub enum VisitorRights {
    /// The password is missing or wrong.
    Unauthenticated,
    /// The node is in protected mode, and the visitor is from elsewhere.
    Remote,
    /// A user who may not run `INFO`.
    Probes,
    Metrics,
}

pub struct Figures<'a> {
    /// The text of `INFO`.
    pub info: String,
    pub stats: &'a Stats,
    pub lags: BTreeMap<String, ReplicaLag>,
    pub node: &'a super::Node,
}

impl Handle {
    /// An empty `user` is the default one.
    pub fn admit_visitor(
        &self,
        user: &str,
        password: Option<&[u8]>,
        is_local: bool,
    ) -> VisitorRights {
        self.with(|node| {
            let mut visitor = Session::internal(Kind::Internal);
            node.acl.sign_out(&mut visitor);
            if !visitor.authenticated {
                let user = if user.is_empty() { DEFAULT } else { user.as_bytes() };
                if password.is_none_or(|it| node.acl.authenticate(&mut visitor, user, it).is_err())
                {
                    return VisitorRights::Unauthenticated;
                }
            } else if node.config.protected_mode && !is_local {
                return VisitorRights::Remote;
            }
            let argv: &[&[u8]] = &[b"info"];
            let allows = |spec: &Spec| {
                visitor.user.as_ref().is_none_or(|it| it.check(None, spec, argv).is_ok())
            };
            if command::resolve(argv).is_ok_and(allows) {
                VisitorRights::Metrics
            } else {
                VisitorRights::Probes
            }
        })
    }

    /// The text of `INFO`.
    pub fn info(&self) -> String {
        self.measure(|figures| figures.info)
    }

    pub fn measure<T>(&self, read: impl FnOnce(Figures) -> T) -> T {
        self.with(|node| {
            let info = commands::info_text(node, &Session::internal(Kind::Internal), &[]);
            read(Figures { info, stats: &node.stats, lags: node.replication.lags(), node })
        })
    }
}
