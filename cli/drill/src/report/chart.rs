//! Throughput and latency over time, as SVG, with the timeline and any lost writes drawn across
//! them. Only the lines stretch with the page, so the labels keep their size.

use std::fmt::Write;

use html_escape::encode_safe;

use super::{Evidence, Report, ShardReport, milliseconds};
use crate::history::ListHistory;
use crate::timeline::Step;

const BUCKETS: u64 = 200;
const SHORTEST_BUCKET_US: u64 = 20_000;
const HEIGHT: u32 = 216;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 190.0;

/// As on the dashboard.
pub fn colour(shard: u32) -> String {
    let index = shard.saturating_sub(1);
    let hue = 70.0 + 270.0 * (0.7 + f64::from(index) * 0.618_034).fract();
    format!("oklch({} 0.14 {hue:.1})", [0.64, 0.77, 0.52][index as usize / 4 % 3])
}

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    /// Acknowledged writes per second.
    Throughput,
    /// The slowest reply in milliseconds, on a logarithmic scale.
    Latency,
}

impl Measure {
    /// A value for each bucket of time that has one.
    fn series(self, list: &ListHistory, width: u64, count: usize) -> Vec<Option<f64>> {
        let mut buckets = vec![(self == Measure::Throughput).then_some(0.0); count];
        for operation in &list.operations {
            let Some(at) = operation.written_at().filter(|_| !operation.pinned) else { continue };
            if let Some(bucket) = buckets.get_mut((at / width) as usize) {
                let so_far = bucket.unwrap_or(0.0);
                *bucket = Some(match self {
                    Measure::Throughput => so_far + 1e6 / width as f64,
                    Measure::Latency => f64::max(so_far, (at - operation.sent_us) as f64 / 1e3),
                });
            }
        }
        buckets
    }

    /// The values to label, from the bottom of the chart to its top.
    fn ticks(self, highest: f64) -> Vec<f64> {
        match self {
            Measure::Throughput => {
                let step = round_step(highest.max(4.0) / 4.0);
                (0..=(highest / step).ceil().max(1.0) as i32).map(|n| f64::from(n) * step).collect()
            }
            Measure::Latency => {
                (-1..=highest.max(1.0).log10().ceil() as i32).map(|n| 10f64.powi(n)).collect()
            }
        }
    }

    fn scaled(self, value: f64) -> f64 {
        if self == Measure::Latency { value.max(0.1).log10() } else { value }
    }
}

/// The least of 1, 2 or 5 times a power of ten that is as large.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].map(|it| it * power).into_iter().find(|&it| it >= least).unwrap_or(10.0 * power)
}

pub fn chart(
    report: &Report,
    evidence: &Evidence,
    measure: Measure,
) -> Result<String, std::fmt::Error> {
    let (origin, end) = (evidence.origin(), evidence.span.end.max(SHORTEST_BUCKET_US));
    let width = (end / BUCKETS).max(SHORTEST_BUCKET_US);
    let series = |list| measure.series(list, width, (end / width) as usize);
    let lines: Vec<_> = evidence.lists.iter().map(|list| (list.shard, series(list))).collect();
    let highest =
        lines.iter().flat_map(|(_, line)| line).flatten().fold(0.0, |a: f64, &b| a.max(b));
    let ticks = measure.ticks(highest);
    let [low, high] = [ticks[0], ticks[ticks.len() - 1]].map(|tick| measure.scaled(tick));
    let (first_ms, last_ms) = (milliseconds(origin, 0), milliseconds(origin, end));
    let x = |ms: f64| 100.0 * (ms - first_ms) / (last_ms - first_ms);
    let y = |value: f64| BOTTOM - (BOTTOM - TOP) * (measure.scaled(value) - low) / (high - low);

    let name = if measure == Measure::Latency { "Latency" } else { "Throughput" };
    let mut svg = format!(
        "<svg class='chart' height='{HEIGHT}' role='img' aria-label='{name} of each shard over time'>"
    );
    for &tick in &ticks {
        write!(svg, "<text x='-8' y='{:.1}' dy='4' text-anchor='end'>{tick}</text>", y(tick))?;
    }
    let step = round_step((last_ms - first_ms) / 5.0);
    for n in (first_ms / step).ceil() as i32..=(last_ms / step) as i32 {
        let ms = f64::from(n) * step;
        write!(svg, "<text x='{:.2}%' y='210' text-anchor='middle'>{} s</text>", x(ms), ms / 1e3)?;
    }
    write!(svg, "<svg viewBox='0 0 100 {HEIGHT}' preserveAspectRatio='none'>")?;
    for tick in ticks {
        write!(svg, "<path class='grid' d='M0 {:.1}H100'/>", y(tick))?;
    }
    for ShardReport { shard, lost_at, .. } in &report.shards {
        for run in lost_at.chunk_by(|earlier, next| next - earlier <= width) {
            let [left, right] =
                [run[0], run[run.len() - 1]].map(|at| x(milliseconds(origin, at.min(end))));
            write!(
                svg,
                "<path class='loss' d='M{left:.2} {TOP}H{right:.2}V{BOTTOM}H{left:.2}Z'>\
                 <title>Lost writes that shard {shard} acknowledged here: {}</title></path>",
                run.len()
            )?;
        }
    }
    for moment in &report.timeline {
        let class = match moment.step {
            Step::Fault => "fault",
            Step::Detection | Step::Handover => "detection",
            Step::Promotion => "promotion",
            Step::Heal => "heal",
            _ => continue,
        };
        let (x, text) = (x(moment.at_ms), encode_safe(&moment.text));
        write!(
            svg,
            "<path class='mark {class}' d='M{x:.2} {TOP}V{BOTTOM}'><title>{text}</title></path>"
        )?;
    }
    for (shard, line) in lines {
        write!(svg, "<path class='line' style='--colour:{}' d='", colour(shard))?;
        let mut is_drawing = false;
        for (value, bucket) in line.into_iter().zip(0..) {
            if let Some(value) = value {
                let (x, pen) = (
                    x(milliseconds(origin, bucket * width + width / 2)),
                    if is_drawing { 'L' } else { 'M' },
                );
                write!(svg, "{pen}{x:.2} {:.1}h0", y(value))?;
            }
            is_drawing = value.is_some();
        }
        svg += "'/>";
    }
    Ok(svg + "</svg></svg>")
}
