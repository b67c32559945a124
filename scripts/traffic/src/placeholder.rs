//! The parts of a template that are written in `<` and `>`, and their values.

use std::str::FromStr;

use anyhow::{Error, Result, bail};

const LONGEST_TEXT: usize = 1 << 16;
/// A prime. It scatters the popular keys among the others.
const SCATTER: u64 = 2_654_435_761;

/// Anything after a `#` only tells two of one kind apart.
pub enum Placeholder {
    /// `skewed:N` is below N, in Zipf's distribution with exponent 1.
    Skewed(u64),
    /// `any:N` is below N, and `any:A:B` from A to B.
    Uniform(u64, u64),
    /// `serial` counts the steps, `serial:-:N` is N behind, and `serial:/:N` and `serial:%:N` divide.
    Serial(fn(u64, u64) -> u64, u64),
    /// `connection` is its number.
    Connection,
    /// `text:A:B` is from A to B letters and digits.
    Text(usize, usize),
}

impl FromStr for Placeholder {
    type Err = Error;

    fn from_str(name: &str) -> Result<Placeholder> {
        let unlabelled = name.split_once('#').map_or(name, |(before, _)| before);
        Ok(match unlabelled.split(':').collect::<Vec<_>>()[..] {
            ["skewed", count] => Placeholder::Skewed(count.parse()?),
            ["any", count] => Placeholder::Uniform(0, count.parse::<u64>()? - 1),
            ["any", least, most] => Placeholder::Uniform(least.parse()?, most.parse()?),
            ["serial"] => Placeholder::Serial(u64::saturating_sub, 0),
            ["serial", "-", by] => Placeholder::Serial(u64::saturating_sub, by.parse()?),
            ["serial", "/", by] => Placeholder::Serial(u64::div_euclid, by.parse()?),
            ["serial", "%", by] => Placeholder::Serial(u64::rem_euclid, by.parse()?),
            ["connection"] => Placeholder::Connection,
            ["text", least, most] => Placeholder::Text(least.parse()?, most.parse()?),
            _ => bail!("<{name}> is no placeholder"),
        })
    }
}

pub struct Draws {
    random: fastrand::Rng,
    letters: Vec<u8>,
}

impl Draws {
    pub fn with_seed(seed: u64) -> Draws {
        let mut random = fastrand::Rng::with_seed(seed);
        let letters = (0..2 * LONGEST_TEXT).map(|_| random.alphanumeric() as u8).collect();
        Draws { random, letters }
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        self.random.u32(..limit)
    }

    pub fn write(&mut self, what: &Placeholder, serial: u64, connection: usize, out: &mut Vec<u8>) {
        let number = match *what {
            Placeholder::Skewed(count) => {
                (count as f64 + 1.0).powf(self.random.f64()) as u64 * SCATTER % count
            }
            Placeholder::Uniform(least, most) => self.random.u64(least..=most),
            Placeholder::Serial(apply, operand) => apply(serial, operand),
            Placeholder::Connection => connection as u64,
            Placeholder::Text(least, most) => {
                let from = &self.letters[self.random.usize(..LONGEST_TEXT)..];
                return out.extend_from_slice(&from[..self.random.usize(least..=most)]);
            }
        };
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }
}
