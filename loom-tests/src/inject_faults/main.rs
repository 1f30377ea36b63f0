//! Proves that the models can fail: breaks a scratch copy of the shipped source in one line at a
//! time, and succeeds only if loom catches every fault.
//!
//! ```text
//! cargo run -p loom-tests --bin inject-faults [WORD]
//! ```
//!
//! `WORD` selects the faults whose file or description contains it.

mod faults;
mod scratch;

use std::collections::BTreeSet;
use std::env;
use std::process::ExitCode;

use self::faults::{FAULTS, Fault};
use self::scratch::{Scratch, Verdict};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let Err(error) = run(&env::args().nth(1).unwrap_or_default()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(word: &str) -> Result<()> {
    let is_selected = |fault: &&Fault| fault.file.contains(word) || fault.what.contains(word);
    let faults: Vec<_> = FAULTS.iter().filter(is_selected).collect();
    if faults.is_empty() {
        return Err(format!("no fault's file or description contains {word:?}").into());
    }

    let scratch = Scratch::new()?;
    let models = BTreeSet::from_iter(faults.iter().map(|fault| fault.model));
    match scratch.run(&models)? {
        Verdict::Passed => println!("{} models pass without a fault", models.len()),
        Verdict::Counterexample(output) | Verdict::Broken(output) => {
            return Err(format!("the models must exist and pass without a fault:\n{output}").into());
        }
    }

    let mut missed = 0;
    for fault in &faults {
        match inject(&scratch, fault) {
            Ok(()) => println!("caught  {}\n        by {}", fault.what, fault.model),
            Err(error) => {
                missed += 1;
                println!("MISSED  {}\n        {error}", fault.what);
            }
        }
    }
    if missed > 0 {
        return Err(format!("{missed} of {} faults were not caught", faults.len()).into());
    }
    println!("all {} faults were caught", faults.len());
    Ok(())
}

fn inject(scratch: &Scratch, fault: &Fault) -> Result<()> {
    let source = scratch.read(fault.file)?;
    scratch.write(fault.file, &fault.apply_to(&source)?)?;
    let verdict = scratch.run(&[fault.model].into());
    scratch.write(fault.file, &source)?;
    match verdict? {
        Verdict::Counterexample(_) => Ok(()),
        Verdict::Passed => Err(format!("{} still passes", fault.model).into()),
        Verdict::Broken(output) => Err(format!("loom gave no verdict:\n{output}").into()),
    }
}

impl Fault {
    fn apply_to(&self, source: &str) -> Result<String> {
        let Self { file, function, from, to, .. } = self;
        let stale = |what| format!("it no longer applies: {file} needs exactly one {what}");
        let start = only_match(source, &format!("fn {function}("))
            .or_else(|| only_match(source, &format!("fn {function}<")))
            .ok_or_else(|| stale(format!("function `{function}`")))?;
        // The function is taken to reach as far as the next one.
        let body = source[start..].split(" fn ").next().unwrap_or_default();
        let at =
            only_match(body, from).ok_or_else(|| stale(format!("`{from}` in `{function}`")))?;
        let (before, after) = source.split_at(start + at);
        Ok(format!("{before}{to}{}", &after[from.len()..]))
    }
}

fn only_match(text: &str, pattern: &str) -> Option<usize> {
    text.find(pattern).filter(|first| text.rfind(pattern) == Some(*first))
}
