//! A copy of the workspace that may be broken, with a build directory that lasts between runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::Result;

pub(crate) struct Scratch {
    source: PathBuf,
    target: PathBuf,
}

/// How a run of models ended, with its output if that was badly.
pub(crate) enum Verdict {
    Passed,
    Counterexample(String),
    /// They did not compile, did not all exist, or failed for another reason.
    Broken(String),
}

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let home = env::current_exe()?.with_file_name("injected-faults");
        let scratch = Self { source: home.join("source"), target: home.join("target") };
        if scratch.source.exists() {
            fs::remove_dir_all(&scratch.source)?;
        }
        fs::create_dir_all(&scratch.source)?;
        copy_sources(&workspace, &scratch.source)?;
        Ok(scratch)
    }

    pub(crate) fn read(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(self.source.join(file))
            .map_err(|error| format!("{file}: {error}"))?)
    }

    pub(crate) fn write(&self, file: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.source.join(file), text)?)
    }

    pub(crate) fn run(&self, models: &BTreeSet<&str>) -> Result<Verdict> {
        let run = Command::new(env!("CARGO"))
            .args(["test", "--quiet", "-p", "loom-tests", "--test", "models", "--"])
            .args(["--exact", "--color=never"])
            .args(models)
            .current_dir(&self.source)
            .env("CARGO_TARGET_DIR", &self.target)
            // Each fault is a build, which these two keep short.
            .env("CARGO_INCREMENTAL", "1")
            .env("CARGO_PROFILE_DEV_DEBUG", "0")
            .output()?;
        let results = String::from_utf8_lossy(&run.stdout);
        let output = format!("{results}{}", String::from_utf8_lossy(&run.stderr));
        Ok(if run.status.success() && results.contains(&format!("ok. {} passed", models.len())) {
            Verdict::Passed
        } else if results.contains("loom found a counterexample") {
            Verdict::Counterexample(output)
        } else {
            Verdict::Broken(output)
        })
    }
}

/// Leaves out hidden entries and build directories.
fn copy_sources(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        let copy = to.join(&name);
        if name.as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if path.extension().is_some_and(|it| it == "rs" || it == "toml" || it == "lock") {
            // Not `fs::copy`, which may keep the date: cargo would then reuse a faulty build.
            fs::write(copy, fs::read(path)?)?;
        } else if path.is_dir() && name != "target" && !to.starts_with(path.canonicalize()?) {
            fs::create_dir(&copy)?;
            copy_sources(&path, &copy)?;
        }
    }
    Ok(())
}
