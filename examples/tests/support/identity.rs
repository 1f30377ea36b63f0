//! A self-signed certificate for `localhost`, in files for `--cert` and `--key`.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fs, process};

use rustls::pki_types::CertificateDer;

pub(crate) struct Identity {
    pub(crate) certificate: CertificateDer<'static>,
    folder: PathBuf,
}

impl Identity {
    pub(crate) fn new() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("identity-{}-{}", process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let identity = Self { certificate: made.cert.der().clone(), folder };
        fs::create_dir_all(&identity.folder).unwrap();
        fs::write(identity.cert_path(), made.cert.pem()).unwrap();
        fs::write(identity.key_path(), made.signing_key.serialize_pem()).unwrap();
        identity
    }

    pub(crate) fn cert_path(&self) -> String {
        self.folder.join("cert.pem").display().to_string()
    }

    pub(crate) fn key_path(&self) -> String {
        self.folder.join("key.pem").display().to_string()
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.folder);
    }
}
