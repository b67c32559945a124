//! Choosing keys to evict. Exact orders would cost memory on every key, so a few keys are sampled
//! for each eviction, and the best candidates seen so far are remembered.

use super::{Access, Db, EventClass, Locator, Stored};

const POOL_SIZE: usize = 16;
/// How often to look, while all that turns up is hidden.
const MOST_DRAWS: usize = 1000;
/// How many keys whose deadlines were put off are moved down the queue before one is taken anyway.
const MOST_LEADS: usize = 200;

/// Which keys may be evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Candidates {
    AllKeys,
    /// Only keys with a deadline.
    Volatile,
}

/// Which candidate goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Victim {
    LeastRecent,
    LeastRecentlyModified,
    LeastFrequent,
    Random,
    SoonestToExpire,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Eviction(pub Candidates, pub Victim);

/// Sampled keys, the coldest last.
#[derive(Default)]
pub(super) struct Pool(Vec<Sampled>);

struct Sampled {
    coldness: u64,
    database: usize,
    key: Vec<u8>,
}

impl Db {
    /// Evicts one key. False if the policy allows none.
    pub fn evict(&mut self, policy: Eviction, samples: usize) -> bool {
        let Some((database, key)) = self.choose_victim(policy, samples) else { return false };
        self.within(database, |db| {
            let opened = db.open_stored(&key);
            db.drop_key(opened, &key, EventClass::EVICTED, "evicted");
        });
        self.stats.evicted_keys += 1;
        self.journal.commit();
        true
    }

    fn choose_victim(&mut self, policy: Eviction, samples: usize) -> Option<(usize, Vec<u8>)> {
        let Eviction(candidates, victim) = policy;
        if victim == Victim::SoonestToExpire {
            return self.soonest_to_expire();
        }
        for _ in 0..MOST_DRAWS {
            let number = self.random_database(candidates)?;
            if victim == Victim::Random {
                let key =
                    self.within(number, |db| Some(db.sample(candidates, 1).next()?.key().to_vec()));
                match key {
                    Some(key) => return Some((number, key)),
                    None => continue,
                }
            }
            self.within(number, |db| db.refill_pool(candidates, samples));
            // A remembered key may since have been used, deleted or made persistent.
            while let Some(Sampled { coldness, database, key }) = self.eviction_pool.0.pop() {
                let still_cold = |db: &mut Db| {
                    let opened = db.open_stored(&key);
                    db.at(opened).is_some_and(|stored| {
                        db.coldness(stored) >= coldness
                            && !db.is_hidden(opened.locator.slot())
                            && (candidates == Candidates::AllKeys || stored.deadline().is_some())
                    })
                };
                if self.within(database, still_cold) {
                    return Some((database, key));
                }
            }
        }
        None
    }

    /// Of very many keys whose deadlines were all put off, it settles for one that is at most a
    /// lead away from the soonest.
    fn soonest_to_expire(&mut self) -> Option<(usize, Vec<u8>)> {
        for draw in 1..=MOST_DRAWS {
            let firsts = self.databases.iter().enumerate();
            let (first, number) =
                firsts.filter_map(|(n, db)| Some((db.deadlines.first()?, n))).min()?;
            let is_passed_over =
                |db: &mut Db| db.park(first, false) || (draw <= MOST_LEADS && db.end_lead(first));
            if !self.within(number, is_passed_over) {
                let key =
                    |db: &mut Db| Some(db.find_by(first, Stored::queued_time)?.key().to_vec());
                return Some((number, self.within(number, key)?));
            }
        }
        None
    }

    /// A database, chosen in proportion to its candidates.
    fn random_database(&self, candidates: Candidates) -> Option<usize> {
        let mut counts = self.databases.iter().map(|database| match candidates {
            _ if database.home.is_some_and(|home| self.is_hidden(home)) => 0,
            Candidates::AllKeys => database.len(),
            Candidates::Volatile => database.deadlines.len(),
        });
        let mut rank = fastrand::choice(0..counts.clone().sum())?;
        counts.position(|count| rank.checked_sub(count).map(|rest| rank = rest).is_none())
    }

    fn sample(&self, candidates: Candidates, count: usize) -> impl Iterator<Item = Stored<'_>> {
        let database = self.database();
        let table = (candidates == Candidates::AllKeys)
            .then(|| database.random_table(self.hidden_slots()))
            .flatten();
        (0..count).filter_map(move |round| match table {
            // One table serves for all samples, unless it is too small to give different ones.
            Some(table) if round == 0 || table.len() > 4 * count => table.random().map(Stored),
            Some(_) => self.random(),
            None => {
                let drawn = database.deadlines.random()?;
                let is_visible = !self.is_hidden(Locator(drawn.locator).slot());
                self.find_by(drawn, Stored::queued_time).filter(|_| is_visible)
            }
        })
    }

    fn refill_pool(&mut self, candidates: Candidates, samples: usize) {
        let mut pool = std::mem::take(&mut self.eviction_pool.0);
        for stored in self.sample(candidates, samples.max(1)) {
            let coldness = self.coldness(stored);
            let position = pool.partition_point(|other| other.coldness < coldness);
            if position > 0 || pool.len() < POOL_SIZE {
                pool.insert(
                    position,
                    Sampled { coldness, database: self.selected, key: stored.key().to_vec() },
                );
                pool.drain(..pool.len().saturating_sub(POOL_SIZE));
            }
        }
        self.eviction_pool.0 = pool;
    }

    fn coldness(&self, stored: Stored) -> u64 {
        match self.history(stored) {
            Access::IdleSeconds(idle) => idle,
            Access::Frequency(frequency) => (u8::MAX - frequency).into(),
        }
    }
}
