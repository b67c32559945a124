use super::*;

fn sketch_of(elements: impl IntoIterator<Item = impl AsRef<[u8]>>, limit: usize) -> Vec<u8> {
    let mut sketch = empty();
    for element in elements {
        add(&mut sketch, Observation::of(element.as_ref()), limit).unwrap();
    }
    sketch
}

fn registers(sketch: &[u8]) -> Result<Registers, Corrupt> {
    Sketch::parse(sketch).unwrap().registers()
}

#[test]
fn the_bytes_are_those_that_redis_writes() {
    let expected = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80`\xf3\x80P\xb1\x84K\xfb\x80BZ";
    assert_eq!(sketch_of(["a", "b", "c"], 3000), expected);
}

#[test]
fn sparse_and_dense_hold_the_same_registers() {
    let elements = || (0..1500u32).map(u32::to_le_bytes);
    let (sparse, dense) = (sketch_of(elements(), usize::MAX), sketch_of(elements(), 100));
    assert!(!Sketch(&sparse).is_dense() && Sketch(&dense).is_dense());
    let unpacked = registers(&dense).unwrap();
    assert_eq!(registers(&sparse).unwrap().ranks(), unpacked.ranks());
    let mut rewritten = empty();
    unpacked.write_over(&mut rewritten, usize::MAX);
    assert_eq!(rewritten, sparse);
}

#[test]
fn the_standard_error_is_near_the_theoretical_one() {
    // The figure in the manual comes from a release build.
    const SETS: u32 = if cfg!(debug_assertions) { 100 } else { 2000 };
    const SIZE: u32 = if cfg!(debug_assertions) { 100_000 } else { 1_000_000 };
    let squared_error = |set: u32| {
        let mut registers = Registers::default();
        for element in set * SIZE..(set + 1) * SIZE {
            let seen = Observation::of(&u64::from(element).to_le_bytes());
            registers.0[seen.register] = registers.0[seen.register].max(seen.rank);
        }
        (registers.estimate() as f64 / f64::from(SIZE) - 1.0).powi(2)
    };
    let percent = ((0..SETS).map(squared_error).sum::<f64>() / f64::from(SETS)).sqrt() * 100.0;
    println!("standard error over {SETS} sets of {SIZE}: {percent:.3}%");
    assert!((0.65..0.9).contains(&percent), "{percent}");
}

#[test]
fn damaged_runs_are_detected_and_never_panic() {
    let sound = sketch_of((0..50u32).map(u32::to_le_bytes), 3000);
    assert!(registers(&[&sound[..], b"hello"].concat()).is_err());
    assert!(registers(&sound[..sound.len() - 1]).is_err());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut sketch = sound.clone();
        sketch[random.usize(HEADER..sound.len())] = random.u8(..);
        let was_sound = registers(&sketch).is_ok();
        let added = add(&mut sketch, Observation::of(&[random.u8(..)]), random.usize(..300));
        assert_eq!(added.is_ok() && registers(&sketch).is_ok(), was_sound);
    }
}
