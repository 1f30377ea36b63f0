//! One round: scenarios on the resident sites, and on new ones that are shut down under them.

use std::sync::mpsc::{self, Sender};
use std::{io, thread};

use nioxide_bootstrap::prelude::*;

use crate::ledger::{Kind, LEDGER};
use crate::pace::Pace;
use crate::random::Rng;
use crate::scenarios::SCENARIOS;
use crate::site::Site;

const USERS_PER_SITE: usize = 4;
const SCENARIOS_PER_USER: usize = 16;

/// Returns once everything that the round began has ended.
pub(crate) fn run(residents: &[Site], rng: &mut Rng, pace: &Pace) -> Result<()> {
    thread::scope(|scope| {
        for resident in residents {
            let (mut own, mut other) = (rng.fork(), rng.fork());
            scope.spawn(move || report(load(resident, &mut own, pace, |_, _| Ok(()))));
            scope.spawn(move || report(restart(resident.workers.backend(), &mut other, pace)));
        }
    });
    LEDGER.settle()?;
    residents.iter().try_for_each(Site::settle)
}

fn restart(backend: Backend, rng: &mut Rng, pace: &Pace) -> Result<()> {
    let site = Site::passing(backend, rng)?;
    LEDGER.count(Kind::Restart, 1);
    load(&site, rng, pace, |rng, begun| {
        let scenarios = rng.within(1..=USERS_PER_SITE * SCENARIOS_PER_USER);
        begun.iter().take(scenarios).for_each(drop);
        thread::sleep(rng.micros(2000));
        site.shut_down(rng)
    })
}

/// Runs users on `site`, and `meanwhile`, which hears of each scenario as it begins.
fn load(
    site: &Site,
    rng: &mut Rng,
    pace: &Pace,
    meanwhile: impl FnOnce(&mut Rng, mpsc::Receiver<()>) -> Result<()>,
) -> Result<()> {
    let (begin, begun) = mpsc::channel();
    thread::scope(|scope| {
        for begin in vec![begin; USERS_PER_SITE] {
            let mut rng = rng.fork();
            scope.spawn(move || act_as_user(site, &mut rng, pace, &begin));
        }
        meanwhile(rng, begun)
    })
}

fn act_as_user(site: &Site, rng: &mut Rng, pace: &Pace, begin: &Sender<()>) {
    for _ in 0..SCENARIOS_PER_USER {
        pace.wait();
        if site.is_ending() || LEDGER.check().is_err() {
            return;
        }
        _ = begin.send(());
        let (name, scenario) = rng.pick(SCENARIOS);
        if let Err(error) = scenario(site, &mut rng.fork())
            && (is_hang(&error) || !site.is_ending())
        {
            LEDGER.report(format!("{name} on {}: {error}", site.workers.backend()));
        }
    }
}

/// A shutdown excuses any other error.
fn is_hang(error: &Error) -> bool {
    use io::ErrorKind::{TimedOut, WouldBlock};
    error.kind() == ErrorKind::TimedOut
        || error
            .downcast_ref()
            .is_some_and(|it: &io::Error| matches!(it.kind(), TimedOut | WouldBlock))
}

fn report(outcome: Result<()>) {
    if let Err(error) = outcome {
        LEDGER.report(error.to_string());
    }
}
