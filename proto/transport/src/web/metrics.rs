//! One scrape's worth of Prometheus metrics.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType,
};
use prometheus::{TEXT_FORMAT, TextEncoder};

use super::Page;
use crate::net::Tls;
use crate::security;

pub type Labels<'a> = &'a [(&'a str, &'a str)];

/// Names get the prefix `slotwise_`.
pub struct Metrics(BTreeMap<&'static str, MetricFamily>);

impl Metrics {
    pub fn of_role(role: &str) -> Metrics {
        let mut metrics = Metrics(BTreeMap::new());
        let labels = [("role", role), ("version", env!("CARGO_PKG_VERSION"))];
        metrics.add("build_info", "What this process is.", &labels, 1.0);
        let security = security::current();
        let seconds =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        if let Some(expiry) = security.any_tls().and_then(Tls::expiry) {
            let help = "When the first certificate that this process shows runs out.";
            metrics.add("certificate_expiry_timestamp_seconds", help, &[], seconds(expiry));
        }
        for (kind, time) in security.load_times() {
            let help = "When this process took the present contents of a file.";
            metrics.add(
                "credentials_loaded_timestamp_seconds",
                help,
                &[("file", kind)],
                seconds(time),
            );
        }
        metrics
    }

    /// A counter if the name ends in `_total`, and otherwise a gauge.
    pub fn add(&mut self, name: &'static str, help: &str, labels: Labels, value: f64) {
        if name.ends_with("_total") {
            let mut counter = Counter::default();
            counter.set_value(value);
            self.sample(name, help, MetricType::COUNTER, labels).set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            self.sample(name, help, MetricType::GAUGE, labels).set_gauge(gauge);
        }
    }

    /// `buckets` are upper bounds, each with the count up to there.
    pub fn histogram(
        &mut self,
        name: &'static str,
        help: &str,
        labels: Labels,
        buckets: &[(f64, u64)],
        (count, sum): (u64, f64),
    ) {
        let bucket = |&(bound, count): &(f64, u64)| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(count);
            bucket
        };
        let mut histogram = Histogram::default();
        histogram.set_bucket(buckets.iter().map(bucket).collect());
        histogram.set_sample_count(count);
        histogram.set_sample_sum(sum);
        self.sample(name, help, MetricType::HISTOGRAM, labels).set_histogram(histogram);
    }

    fn sample(
        &mut self,
        name: &'static str,
        help: &str,
        kind: MetricType,
        labels: Labels,
    ) -> &mut Metric {
        let family = self.0.entry(name).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(format!("slotwise_{name}"));
            family.set_help(help.into());
            family.set_field_type(kind);
            family
        });
        let pair = |&(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value.into());
            pair
        };
        family.mut_metric().push_mut(Metric::from_label(labels.iter().map(pair).collect()))
    }
}

impl From<Metrics> for Page {
    fn from(Metrics(families): Metrics) -> Page {
        let text = TextEncoder::new().encode_to_string(&Vec::from_iter(families.into_values()));
        Page::new(TEXT_FORMAT, text.expect("every family has a name and a sample"))
    }
}

#[test]
fn a_label_cannot_end_its_quotes_or_its_line() {
    let mut metrics = Metrics::of_role("node");
    metrics.add("things_total", "Things.", &[("name", "a\"} 1\nb\\")], 2.0);
    let text = Page::from(metrics).body;
    assert!(
        text.ends_with("counter\nslotwise_things_total{name=\"a\\\"} 1\\nb\\\\\"} 2\n"),
        "{text}"
    );
}
