//! Watches a whole cluster from outside.
//!
//! An [`Observer`] keeps an [`Overview`] up to date, with a task for each question that it asks of
//! each process, so that a frozen one delays nothing else. The [`doctor`] and the dashboard only
//! read that overview.

mod coordinator;
mod dashboard;
pub mod doctor;
mod info;
mod key_survey;
mod observer;
mod overview;
mod reading;
mod site;

pub use observer::{Observer, Pace};
pub use overview::{Overview, standing};
pub use site::{Host, serve};
