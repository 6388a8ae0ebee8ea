//! Memory permits. A worker holds one window in memory at a time, however many jobs it runs, and
//! its jobs get that memory in the order that they asked for it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

type OnGranted = Rc<dyn Fn()>;

/// The queue for one worker's memory. The request at its front is the granted one.
#[derive(Clone, Default)]
pub struct MemoryPermits(Rc<RefCell<VecDeque<OnGranted>>>);

/// A place in the queue. Dropping it gives up the place or the memory, so a job that is dropped
/// cannot block the others.
pub struct MemoryPermit {
    permits: MemoryPermits,
    on_granted: OnGranted,
}

impl MemoryPermits {
    /// Joins the queue. Unless the permit is granted at once, `on_granted` is called when it is.
    pub fn request(&self, on_granted: impl Fn() + 'static) -> MemoryPermit {
        let on_granted: OnGranted = Rc::new(on_granted);
        self.0.borrow_mut().push_back(on_granted.clone());
        MemoryPermit { permits: self.clone(), on_granted }
    }
}

impl MemoryPermit {
    /// Whether its holder may now keep records in memory.
    pub fn is_granted(&self) -> bool {
        self.permits.0.borrow().front().is_some_and(|first| Rc::ptr_eq(first, &self.on_granted))
    }
}

impl Drop for MemoryPermit {
    fn drop(&mut self) {
        let was_granted = self.is_granted();
        let mut queue = self.permits.0.borrow_mut();
        queue.retain(|other| !Rc::ptr_eq(other, &self.on_granted));
        let next = queue.front().filter(|_| was_granted).cloned();
        drop(queue);
        next.inspect(|on_granted| on_granted());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permits_are_granted_in_order_and_a_dropped_request_blocks_nobody() {
        let (permits, granted) = (MemoryPermits::default(), Rc::new(RefCell::new(Vec::new())));
        let [first, second, third] = [1, 2, 3].map(|number| {
            let granted = granted.clone();
            permits.request(move || granted.borrow_mut().push(number))
        });
        assert_eq!([&first, &second, &third].map(MemoryPermit::is_granted), [true, false, false]);
        drop(second);
        assert!(granted.borrow().is_empty());
        drop(first);
        assert!(third.is_granted());
        assert_eq!(*granted.borrow(), [3]);
    }
}
