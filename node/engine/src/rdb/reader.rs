//! Reads an RDB file item by item.

use std::io::BufRead;

use super::decode;
use super::{Error, Source};
use crate::Limits;
use crate::codec::format::{Dialect, opcode};
use crate::codec::module::{self, TypeId};
use crate::db::Access;
use crate::value::Value;

/// Files before this version have no checksum.
const FIRST_SUMMED_VERSION: u16 = 5;

pub enum Item {
    Aux {
        name: Vec<u8>,
        value: Vec<u8>,
    },
    /// The database of the keys that follow.
    SelectDb(u64),
    /// The source of a function library.
    Function(Vec<u8>),
    /// A module's own settings, which belong to no key, were passed over. Holds its name.
    SkippedModuleData(String),
    Key(Key),
}

pub struct Key {
    pub name: Vec<u8>,
    pub value: Value,
    /// In Unix milliseconds. It may have passed, and so may those of a hash's fields.
    pub deadline: Option<i64>,
    pub access: Option<Access>,
}

pub struct Reader<R> {
    source: Source<R>,
    version: u16,
    dialect: Dialect,
}

impl<R: BufRead> Reader<R> {
    /// Reads the header.
    pub fn new(input: R) -> Result<Self, Error> {
        let mut source = Source::new(input);
        let header = source.array::<9>()?;
        let version = (header.strip_prefix(b"REDIS").or(header.strip_prefix(b"VALKEY")))
            .and_then(|digits| str::from_utf8(digits).ok()?.parse().ok())
            .ok_or(Error::NotRdb)?;
        let dialect = Dialect::of_version(version).ok_or(Error::Version(version))?;
        Ok(Reader { source, version, dialect })
    }

    /// How many bytes were read.
    pub fn offset(&self) -> u64 {
        self.source.offset()
    }

    /// The input. After the last item it stands at the first byte that is not part of the file.
    pub fn into_inner(self) -> R {
        self.source.into_inner()
    }

    /// The next item, or `None` once the file has ended and its checksum has matched.
    pub fn next(&mut self, limits: &Limits) -> Result<Option<Item>, Error> {
        let source = &mut self.source;
        let (mut deadline, mut access) = (None, None);
        let item = loop {
            match source.byte()? {
                opcode::END => return self.finish().map(|()| None),
                opcode::AUX => break Item::Aux { name: source.string()?, value: source.string()? },
                opcode::SELECT_DB => break Item::SelectDb(source.length()?),
                opcode::FUNCTION => break Item::Function(source.string()?),
                opcode::MODULE_AUX => {
                    let name = TypeId::read(source)?.name();
                    module::skip_fields(source)?;
                    break Item::SkippedModuleData(name);
                }
                opcode::EXPIRY_MILLIS => deadline = Some((source.millis()? as i64).max(0)),
                opcode::EXPIRY_SECONDS => {
                    deadline = Some(i64::from(u32::from_le_bytes(source.array()?)) * 1000);
                }
                opcode::IDLE => access = Some(Access::IdleSeconds(source.length()?)),
                opcode::FREQUENCY => access = Some(Access::Frequency(source.byte()?)),
                // Sizes to allocate for, which are not to be trusted.
                opcode::RESIZE_DB => (0..2).try_for_each(|_| source.length().map(drop))?,
                opcode::SLOT_INFO => (0..3).try_for_each(|_| source.length().map(drop))?,
                opcode::EARLY_FUNCTION => {
                    return Err(Error::Unsupported("a function of a Redis 7.0 preview".into()));
                }
                opcode::EXTENSION => {
                    return Err(Error::Unsupported(match self.dialect {
                        Dialect::Redis => "a module's metadata about a key".into(),
                        Dialect::Valkey => "an unfinished slot import".into(),
                    }));
                }
                kind => {
                    let name = source.string()?;
                    match decode::value(source, kind, self.dialect, limits) {
                        Ok(Some(value)) => {
                            break Item::Key(Key { name, value, deadline, access });
                        }
                        // Faults in old versions of Redis left empty collections behind.
                        Ok(None) => (deadline, access) = (None, None),
                        Err(cause) => return Err(Error::Key { key: name, cause: cause.into() }),
                    }
                }
            }
        };
        Ok(Some(item))
    }

    fn finish(&mut self) -> Result<(), Error> {
        let expected = self.source.settle()?.trailer();
        if self.version < FIRST_SUMMED_VERSION {
            return Ok(());
        }
        let stored = self.source.array()?;
        self.source.settle()?;
        // Zero is what `rdbchecksum no` writes.
        if stored == expected || stored == [0; 8] { Ok(()) } else { Err(Error::Checksum) }
    }
}
