//! A view of the home that is refreshed for each read. Concurrent readers share one refresh, so
//! this costs little even where a refresh is a network call.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use logferry_runtime::{Clock, SystemClock};

/// A panic ends the process, so a poisoned lock has nothing left to protect.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The view, and when its last good refresh began.
pub(crate) struct FreshView<View>(Mutex<(View, Option<Instant>)>);

impl<View> FreshView<View> {
    pub fn new(view: View) -> Self {
        Self(Mutex::new((view, None)))
    }

    pub fn read<T, E>(
        &self,
        refresh: impl FnOnce(&mut View) -> Result<(), E>,
        read: impl FnOnce(&View) -> T,
    ) -> Result<T, E> {
        let asked = SystemClock.instant();
        let (view, refreshed) = &mut *lock(&self.0);
        if refreshed.is_none_or(|refreshed| refreshed <= asked) {
            let began = SystemClock.instant();
            refresh(view)?;
            *refreshed = Some(began);
        }
        Ok(read(view))
    }
}
