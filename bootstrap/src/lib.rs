//! Server and client bootstraps.
