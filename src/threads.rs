//! What the threads of one command share.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic ends the command anyway, so it need not spread through a lock.
pub fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A request that running work stop, because other work has failed.
#[derive(Default)]
pub struct Halt(AtomicBool);

impl Halt {
    pub fn set(&self, halted: bool) {
        self.0.store(halted, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Long work calls this now and then.
    pub fn check(&self) -> io::Result<()> {
        if self.is_set() { Err(io::Error::other("stopped by another failure")) } else { Ok(()) }
    }
}
