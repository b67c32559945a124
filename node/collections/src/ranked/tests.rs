use std::collections::HashMap;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::*;

#[derive(Default)]
struct Model {
    order: Vec<(f64, Vec<u8>)>,
    scores: HashMap<Vec<u8>, f64>,
}

impl Model {
    fn rank(&self, score: f64, member: &[u8]) -> usize {
        self.order.partition_point(|entry| (entry.0, &entry.1[..]) < (score, member))
    }

    fn remove(&mut self, member: &[u8]) -> Option<f64> {
        let score = self.scores.remove(member)?;
        self.order.remove(self.rank(score, member));
        Some(score)
    }

    fn insert(&mut self, member: &[u8], score: f64) -> Option<f64> {
        let old = self.remove(member);
        self.order.insert(self.rank(score, member), (score, member.to_vec()));
        self.scores.insert(member.to_vec(), score);
        old
    }

    fn assert_range(&self, set: &RankedSet, ranks: Range<usize>) {
        let expected = || self.order[ranks.clone()].iter().map(|entry| (&entry.1[..], entry.0));
        assert!(set.range(ranks.clone(), false).eq(expected()));
        assert!(set.range(ranks.clone(), true).eq(expected().rev()));
    }
}

fn valid(score: f64) -> Score {
    Score::new(score).unwrap()
}

fn random_ranks(rng: &mut Rng, len: usize, longest: usize) -> Range<usize> {
    let anywhere = rng.usize(..=len);
    let start = rng.choice([0, anywhere, anywhere]).unwrap();
    start..len.min(start + rng.usize(..longest))
}

#[test]
fn behaves_like_a_sorted_vector_while_it_grows_and_shrinks() {
    const STEPS: i32 = 16_000;
    for seed in 0..5 {
        fastrand::seed(seed);
        let mut rng = Rng::with_seed(seed);
        let (mut set, mut model) = (RankedSet::default(), Model::default());
        for step in 0..STEPS {
            let member = rng.u32(..9000).to_string().into_bytes();
            let scores = [0, rng.i32(-4..4), rng.i32(..), step, -step];
            let score = f64::from(scores[seed as usize]);
            let growing = step < STEPS * 5 / 8;
            match rng.u8(..100) {
                0..3 if !growing => {
                    let ranks = random_ranks(&mut rng, set.len(), 100);
                    set.remove_ranks(ranks.clone());
                    for (_, member) in model.order.drain(ranks) {
                        model.scores.remove(&member);
                    }
                }
                3..5 => model.assert_range(&set, random_ranks(&mut rng, set.len(), 200)),
                choice if choice < if growing { 15 } else { 85 } => {
                    assert_eq!(set.remove(&member), model.remove(&member));
                }
                _ => assert_eq!(set.insert(&member, valid(score)), model.insert(&member, score)),
            }
            assert_eq!(set.len(), model.order.len());
            let below = model.order.partition_point(|entry| entry.0 < score);
            assert_eq!(set.count_by_score(|other| other < score), below);
            if seed == 0 {
                let below = set.count_by_member(|other| *other < *member);
                assert_eq!(below, model.rank(0.0, &member));
            }
            if !set.is_empty() {
                let rank = rng.usize(..set.len());
                let (score, member) = &model.order[rank];
                assert_eq!(set.rank(member), Some((rank, *score)));
            }
        }
        model.assert_range(&set, 0..set.len());
    }
}

#[test]
fn a_built_set_equals_an_inserted_one() {
    let mut rng = Rng::with_seed(1);
    let (mut builder, mut model) = (Builder::default(), Model::default());
    for _ in 0..1000 {
        let (member, score) = (rng.u32(..2000).to_string().into_bytes(), rng.i8(..).into());
        let is_new = !model.scores.contains_key(&member);
        assert_eq!(builder.add(&member, valid(score)), is_new);
        if is_new {
            model.insert(&member, score);
        }
    }
    let set = builder.finish();
    model.assert_range(&set, 0..model.order.len());
}

#[test]
fn steadily_moving_scores_fill_blocks_and_removal_frees_them() {
    const LEN: usize = 20_000;
    for direction in [1.0, -1.0] {
        let mut set = RankedSet::default();
        for step in 0..LEN {
            set.insert(&step.to_le_bytes(), valid(step as f64 * direction));
        }
        assert!(set.order.memory_usage() < 16 * LEN);
        set.remove_ranks(5..LEN - 5);
        assert!(set.order.memory_usage() < 6000);
        assert_eq!(set.range(0..10, true).count(), 10);
    }
}

#[test]
fn a_list_that_disagrees_with_its_table_panics_and_keeps_no_freed_member() {
    let mut set = RankedSet::default();
    for (member, score) in [(b"a", 1.0), (b"b", 2.0), (b"c", 3.0)] {
        set.insert(member, valid(score));
    }
    let record = set.table.get_mut(b"a").unwrap();
    record.value_mut().copy_from_slice(&2f64.to_le_bytes());
    // The record is leaked on purpose. A checker takes it for reachable while this points into it.
    static LEAKED: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
    LEAKED.store(record.key().as_ptr().cast_mut(), Relaxed);
    std::hint::black_box(&LEAKED);
    let removal = std::panic::AssertUnwindSafe(|| set.remove(b"a"));
    assert!(std::panic::catch_unwind(removal).is_err());
    assert!(set.range(0..2, false).map(|(member, _)| member).eq([b"a", b"b"]));
}
