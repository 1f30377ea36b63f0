//! Channels and their typed pipelines.
