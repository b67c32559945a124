//! A scalable Bloom filter: a stack of layers, of which only the newest takes items. Each has half
//! the error rate of the one before, so that their sum stays below the rate that was asked for.

mod bits;
mod chunks;
mod data_type;
mod layer;
mod rdb;

use bitflags::bitflags;

pub use chunks::BadChunk;
use layer::Hashes;
pub use layer::{Layer, Shape};

/// The most bytes of bits in one filter.
const MOST_BYTES: u64 = 2 << 30;
/// Halving an error rate more often than this takes any double to zero.
const MOST_LAYERS: usize = 1075;

/// What a new filter is made to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Design {
    pub error_rate: f64,
    pub capacity: u64,
    /// By what factor each layer's capacity exceeds the last. With zero, there is only one.
    pub expansion: u32,
    pub is_scaling: bool,
}

impl Design {
    /// A higher rate is lowered to this.
    pub const HIGHEST_ERROR_RATE: f64 = 0.25;
    pub const MOST_CAPACITY: i64 = 1 << 30;
    pub const MOST_EXPANSION: i64 = 1 << 15;
}

impl Default for Design {
    fn default() -> Design {
        Design { error_rate: 0.01, capacity: 100, expansion: 2, is_scaling: true }
    }
}

bitflags! {
    /// As the stored form has them.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    struct Options: u32 {
        const EXACT_SIZES = 1;
        const WIDE_HASHES = 1 << 2;
        const NON_SCALING = 1 << 3;
    }
}

/// Why an item was not added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Full,
    /// The next layer would be too large, or its error rate zero.
    CannotGrow,
}

/// Only a filter that is being made has no layers.
#[derive(Clone, Default)]
pub struct Bloom {
    layers: Vec<Layer>,
    expansion: u32,
    options: Options,
}

impl Bloom {
    /// `None` if it would be too large.
    pub fn new(design: Design) -> Option<Bloom> {
        let is_scaling = design.is_scaling && design.expansion > 0;
        let mut options = Options::EXACT_SIZES | Options::WIDE_HASHES;
        options.set(Options::NON_SCALING, !is_scaling);
        let mut filter = Bloom { layers: Vec::new(), expansion: design.expansion, options };
        let rate = design.error_rate.min(Design::HIGHEST_ERROR_RATE);
        filter.push(Shape::fitting(design.capacity, if is_scaling { rate / 2.0 } else { rate }))?;
        Some(filter.reserved())
    }

    /// With the memory of all its bits. A stored filter gets that only once it has been read whole.
    fn reserved(mut self) -> Bloom {
        self.layers.iter_mut().for_each(|layer| layer.bits.reserve());
        self
    }

    /// One without layers, to be read from its stored form.
    fn with_options(options: u64, expansion: u64) -> Option<Bloom> {
        let options = Options::from_bits(options.try_into().ok()?)?;
        let is_sound = options.contains(Options::WIDE_HASHES)
            && (expansion > 0 || options.contains(Options::NON_SCALING));
        let expansion = expansion.try_into().ok().filter(|_| is_sound)?;
        Some(Bloom { layers: Vec::new(), expansion, options })
    }

    /// Adds an empty layer, if the shape is sound and the filter stays within its limits.
    fn push(&mut self, shape: Shape) -> Option<&mut Layer> {
        let fits = self.layers.len() < MOST_LAYERS
            && self.byte_count().saturating_add(shape.byte_count()) <= MOST_BYTES;
        if !(fits && shape.is_sound()) {
            return None;
        }
        self.layers.reserve_exact(1);
        self.layers.push(Layer::new(shape));
        self.layers.last_mut()
    }

    #[inline]
    pub fn contains(&self, item: &[u8]) -> bool {
        self.has(Hashes::of(item))
    }

    #[inline]
    fn has(&self, hashes: Hashes) -> bool {
        self.layers.iter().rev().any(|layer| layer.contains(hashes))
    }

    /// False if the item seems to be there already.
    #[inline]
    pub fn insert(&mut self, item: &[u8]) -> Result<bool, Refusal> {
        let hashes = Hashes::of(item);
        if self.has(hashes) {
            return Ok(false);
        }
        match self.layers.last_mut() {
            Some(newest) if !newest.is_full() => newest.insert(hashes),
            _ => self.grow()?.insert(hashes),
        }
        Ok(true)
    }

    #[cold]
    fn grow(&mut self) -> Result<&mut Layer, Refusal> {
        let (expansion, newest) = self.expansion().zip(self.layers.last()).ok_or(Refusal::Full)?;
        let Shape { capacity, error_rate, .. } = newest.shape();
        let shape = Shape::fitting(capacity.saturating_mul(expansion.into()), error_rate / 2.0);
        let layer = self.push(shape).ok_or(Refusal::CannotGrow)?;
        layer.bits.reserve();
        Ok(layer)
    }

    /// `None` if the filter does not scale.
    pub fn expansion(&self) -> Option<u32> {
        (!self.options.contains(Options::NON_SCALING)).then_some(self.expansion)
    }

    /// The oldest first.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub fn item_count(&self) -> u64 {
        self.total(Layer::item_count)
    }

    pub fn capacity(&self) -> u64 {
        self.total(|layer| layer.shape().capacity)
    }

    /// The bytes of its bits.
    pub fn byte_count(&self) -> u64 {
        self.total(|layer| layer.shape().byte_count())
    }

    fn total(&self, of: impl Fn(&Layer) -> u64) -> u64 {
        self.layers.iter().map(of).fold(0, u64::saturating_add)
    }
}
