//! The pipeline's behaviour, through the public API and mostly on an embedded channel.

mod api;
mod closures;
mod decoding;
mod draining;
mod edits;
mod embedded;
mod encode_buffer;
mod encoding;
mod ends;
mod errors;
mod frames;
mod hand_over;
mod initializers;
mod mailbox;
mod message_stream;
mod offload;
mod panics;
mod propagation;
mod random;
mod serve;
mod settings;
mod shortcuts;
mod support;
mod tasks;
mod teardown;
mod work_in_flight;
mod writers;

use nioxide_test_support::probe;
