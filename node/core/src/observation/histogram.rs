//! How the run times of one command are distributed, to within an eighth.

const STEPS: u32 = 3;
/// Enough for eighteen minutes.
const BUCKETS: usize = 38 << STEPS;

/// Takes no memory until it is first used.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Histogram(Option<Box<[u64; BUCKETS]>>);

impl Histogram {
    #[inline]
    pub fn record(&mut self, nanos: u64) {
        let shift = (nanos | 1 << STEPS).ilog2() - STEPS;
        let bucket = (u64::from(shift) << STEPS) + (nanos >> shift);
        self.0.get_or_insert_with(|| Box::new([0; _]))[(bucket as usize).min(BUCKETS - 1)] += 1;
    }

    /// For each bucket in use, its longest time in nanoseconds and the count up to there.
    pub fn cumulative(&self) -> impl Iterator<Item = (u64, u64)> {
        let counts = (0u64..).zip(self.0.iter().flat_map(|counts| counts.iter()));
        counts.filter(|(_, count)| **count > 0).scan(0, |total, (bucket, count)| {
            let shift = (bucket >> STEPS).saturating_sub(1);
            *total += count;
            Some((((bucket - (shift << STEPS) + 1) << shift) - 1, *total))
        })
    }

    pub fn count(&self) -> u64 {
        self.cumulative().last().map_or(0, |(_, total)| total)
    }

    /// In nanoseconds.
    pub fn percentile(&self, percent: f64) -> u64 {
        let rank = self.count() as f64 * percent / 100.0;
        self.cumulative().find(|(_, total)| *total as f64 >= rank).map_or(0, |(nanos, _)| nanos)
    }
}

#[test]
fn a_percentile_is_at_most_an_eighth_too_high() {
    for nanos in (0..2000).chain((11..40).map(|power| (1 << power) + 1)) {
        let mut histogram = Histogram::default();
        [0, nanos, nanos, u64::MAX].into_iter().for_each(|nanos| histogram.record(nanos));
        assert!((nanos..=nanos + nanos / 8).contains(&histogram.percentile(50.0)), "{nanos}");
        assert_eq!(histogram.count(), 4);
    }
}
