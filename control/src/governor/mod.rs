//! Keeps the host healthy: admits by headroom, samples what runs, and pauses what would fill a disk.

mod disks;
mod gates;
mod report;
mod sampling;

pub(crate) use gates::{Headroom, reservation_for};
pub(crate) use report::{observe, resources};
pub(crate) use sampling::{Gauge, Rate, catch_up, sample_for_ever};
