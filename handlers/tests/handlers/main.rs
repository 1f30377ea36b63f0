//! The stock codecs and handlers, through their public API.

mod length_field;
mod support;
