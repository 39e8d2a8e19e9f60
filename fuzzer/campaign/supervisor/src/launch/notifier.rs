//! Passes events to whoever started the run, and drops repeated notices.

use std::time::{Duration, Instant};

use ahash::AHashMap;

use crate::event::Event;

/// All clients run into the same problem, often many times. The same notice is shown only once in this time.
const QUIET_PERIOD: Duration = Duration::from_secs(10);

pub struct Notifier<'a> {
    on_event: &'a mut dyn FnMut(Event),
    /// When each recent notice was shown.
    recent: AHashMap<String, Instant>,
}

impl<'a> Notifier<'a> {
    pub fn new(on_event: &'a mut dyn FnMut(Event)) -> Self {
        Self { on_event, recent: AHashMap::new() }
    }

    pub fn emit(&mut self, event: Event) {
        (self.on_event)(event);
    }

    pub fn notice(&mut self, text: String) {
        self.recent.retain(|_, shown| shown.elapsed() < QUIET_PERIOD);
        if !self.recent.contains_key(&text) {
            self.emit(Event::Notice(&text));
            self.recent.insert(text, Instant::now());
        }
    }
}
