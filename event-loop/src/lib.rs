//! I/O event loops on mio, and their groups.

#[doc(hidden)]
pub mod seam;
