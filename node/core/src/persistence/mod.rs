//! Data on disk: snapshots, the append-only file, and loading either.

mod aof;
mod aof_loader;
mod loading;
mod manifest;
mod rdb_loader;
mod record;
mod saves;

pub use aof::AppendOnly;
pub use aof_loader::AofLoader;
pub use loading::Loading;
pub use rdb_loader::RdbLoader;
pub use saves::Saves;
