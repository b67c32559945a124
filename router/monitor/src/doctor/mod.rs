//! What is wrong, how we know, and what to do about it. Each rule reads the overview and nothing else.

mod clients;
mod cluster;
mod keys;
mod load;
mod memory;
mod options;
mod storage;

use bstr::BStr;
use serde::Serialize;
use slotwise_topology::Shard;

pub use crate::health::Severity;
use crate::info::Span;
use crate::overview::{NodeView, Overview};
use crate::reading::Reading;

const MB: f64 = (1 << 20) as f64;

#[derive(Debug, Serialize)]
pub struct Finding {
    /// A stable word for scripts.
    pub code: &'static str,
    pub severity: Severity,
    /// A node's address, a shard or the coordinators.
    pub subject: String,
    pub evidence: String,
    pub remedy: String,
}

/// One node that has answered twice.
struct Case<'a> {
    /// `None` outside a cluster.
    shard: Option<&'a Shard>,
    view: &'a NodeView,
    now: &'a Reading,
    span: Span<'a>,
}

/// Collects the findings about one subject.
struct Notes<'a> {
    subject: String,
    findings: &'a mut Vec<Finding>,
}

impl Notes<'_> {
    fn add(&mut self, severity: Severity, code: &'static str, evidence: String, remedy: &str) {
        let (subject, remedy) = (self.subject.clone(), remedy.into());
        self.findings.push(Finding { code, severity, subject, evidence, remedy });
    }

    fn warn(&mut self, code: &'static str, evidence: String, remedy: &str) {
        self.add(Severity::Warning, code, evidence, remedy);
    }

    fn alarm(&mut self, code: &'static str, evidence: String, remedy: &str) {
        self.add(Severity::Critical, code, evidence, remedy);
    }
}

/// The gravest first.
pub fn diagnose(overview: &Overview) -> Vec<Finding> {
    let mut findings = cluster::of_health(overview);
    findings.extend(beyond_health(overview));
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// The same without the problems of [`health`](crate::health).
pub(crate) fn beyond_health(overview: &Overview) -> Vec<Finding> {
    let mut findings = Vec::new();
    cluster::examine(overview, &mut findings);
    clients::examine(overview, &mut findings);
    options::examine(overview, &mut findings);
    for (node, view) in overview.views() {
        let notes = &mut Notes { subject: node.address().to_string(), findings: &mut findings };
        cluster::silence(view, notes);
        let Some((earlier, now)) = view.window() else { continue };
        let span = Span { earlier: &earlier.info, now: &now.info };
        let case = Case { shard: overview.topology.shard(node.shard), view, now, span };
        load::examine(&case, notes);
        keys::examine(&case, notes);
        memory::examine(span, notes);
        storage::examine(span.now, notes);
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// In quotes and on one line, whatever its bytes are.
fn quoted(name: &[u8]) -> String {
    const LONGEST: usize = 80;
    let more = if name.len() > LONGEST { "…" } else { "" };
    format!("{:?}{more}", BStr::new(&name[..name.len().min(LONGEST)]))
}

fn size(bytes: f64) -> String {
    match bytes / MB {
        ..1.0 => format!("{:.1} KB", bytes / 1024.0),
        ..1024.0 => format!("{:.1} MB", bytes / MB),
        megabytes => format!("{:.1} GB", megabytes / 1024.0),
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
