//! Watches a whole cluster from outside.
//!
//! An [`Observer`] keeps an [`Overview`] up to date, with a task for each question that it asks of
//! each process, so that a frozen one delays nothing else. A [`survey`] makes one at a stroke.
//! The rules of [`health`], the [`doctor`] and the dashboard only read that overview.

pub mod companions;
mod coordinator;
mod dashboard;
pub mod databases;
pub mod doctor;
pub mod health;
mod info;
mod key_survey;
mod observer;
mod overview;
mod reading;
mod site;
mod standing;
mod survey;

pub use coordinator::{Host, OwnCoordinator, OwnState};
pub use observer::{Observer, Pace};
pub use overview::Overview;
pub use site::serve;
pub use standing::{CoordinatorStanding, Standing, Tone};
pub use survey::survey;
