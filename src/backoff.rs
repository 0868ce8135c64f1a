//! Delays that double with each failure.

use std::time::Duration;

#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The delay that follows a failure with `earlier` ones in a row before it.
    pub fn after(self, earlier: u32) -> Duration {
        let factor = 2u32.saturating_pow(earlier);
        self.first.saturating_mul(factor).min(self.longest)
    }

    /// Shortened by up to a half, so that clients that failed together do not return together.
    pub fn jittered(self, earlier: u32) -> Duration {
        self.after(earlier).mul_f64(1.0 - fastrand::f64() / 2.0)
    }
}
