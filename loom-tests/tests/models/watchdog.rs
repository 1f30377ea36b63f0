//! The watchdog rests only while every loop sleeps, and ends when they have gone.

use std::sync::Arc;

use crate::shipped::presence::{Bell, Presence};
use crate::support::{check, check_outcomes};

/// The presence of a loop that has run, and sleeps.
fn asleep(bell: &Arc<Bell>) -> Arc<Presence> {
    let presence = Arc::new(Presence::new(Arc::clone(bell)));
    presence.wake_up();
    presence.fall_asleep();
    bell.wait();
    presence
}

fn on_its_thread(presence: &Arc<Presence>, life: fn(&Presence)) -> loom::thread::JoinHandle<()> {
    let presence = Arc::clone(presence);
    loom::thread::spawn(move || life(&presence))
}

#[test]
fn a_loop_that_wakes_and_sticks_is_not_slept_on() {
    // Whether the watchdog had gone to rest.
    check_outcomes([false, true], || {
        let bell = Arc::default();
        let loops = [asleep(&bell), asleep(&bell)];
        let stuck = on_its_thread(&loops[1], |presence| {
            presence.wake_up();
            presence.fall_asleep();
            presence.wake_up();
        });
        let mut has_rested = false;
        while loops.iter().all(|presence| presence.look_away()) {
            bell.wait();
            has_rested = true;
        }
        stuck.join().unwrap();
        assert!(loops[1].is_awake());
        has_rested
    });
}

#[test]
fn a_resting_watchdog_hears_that_its_loop_has_gone() {
    check(|| {
        let bell = Arc::default();
        let presence = asleep(&bell);
        let ending = on_its_thread(&presence, Presence::leave);
        while !presence.is_gone() {
            assert!(presence.look_away());
            bell.wait();
        }
        ending.join().unwrap();
    });
}
