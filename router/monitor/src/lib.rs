//! Watches a whole cluster from outside.
//!
//! An [`Observer`] keeps a [`Picture`] up to date, with a task for each question that it asks of
//! each process, so that a frozen one delays nothing else. The [`doctor`] and the dashboard only
//! read that picture.

mod census;
mod coordinator;
mod dashboard;
pub mod doctor;
mod info;
mod observer;
mod picture;
mod reading;
mod site;

pub use observer::{Observer, Pace};
pub use picture::{Picture, standing};
pub use site::{Host, serve};
