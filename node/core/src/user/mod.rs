//! Users, and what each may do.

mod account;
mod databases;
mod denial;
mod selector;
#[cfg(test)]
mod tests;

pub use account::{DEFAULT, User};
pub use denial::{Denial, Place, Reason};
pub use selector::{Selector, category};

pub type Word = Vec<u8>;

type Problem = &'static str;

const SYNTAX: Problem = "Syntax error";
