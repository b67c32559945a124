//! `math.random` on POSIX's rand48, so that a seed gives the numbers that it gives in Redis.

use std::cell::Cell;

use crate::script::lua::{Lua, Raised};

const STATE_MASK: u64 = (1 << 48) - 1;
const MAX: u64 = i32::MAX as u64;

pub struct Generator(Cell<u64>);

impl Default for Generator {
    fn default() -> Self {
        Self(Cell::new(fastrand::u64(..=STATE_MASK)))
    }
}

impl Generator {
    /// A number from 0 up to, but not including, 1.
    fn fraction(&self) -> f64 {
        self.0.set(self.0.get().wrapping_mul(0x5_deec_e66d).wrapping_add(11) & STATE_MASK);
        ((self.0.get() >> 17) % MAX) as f64 / MAX as f64
    }
}

pub fn random(lua: Lua) -> Result<i32, Raised> {
    let fraction = lua.session().random.fraction();
    let bound = |slot| lua.number_argument(slot).map(f64::trunc);
    let (low, high) = match lua.top() {
        0 => {
            lua.push_number(fraction);
            return Ok(1);
        }
        1 => (1.0, bound(1)?),
        2 => (bound(1)?, bound(2)?),
        _ => return Err(lua.error("wrong number of arguments")),
    };
    if low > high {
        return Err(lua.bad_argument(lua.top(), "interval is empty"));
    }
    lua.push_number((fraction * (high - low + 1.0)).floor() + low);
    Ok(1)
}

pub fn seed(lua: Lua) -> Result<i32, Raised> {
    let seed = lua.number_argument(1)? as i64 as u32;
    lua.session().random.0.set(u64::from(seed) << 16 | 0x330e);
    Ok(0)
}
