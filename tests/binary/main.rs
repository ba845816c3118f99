//! Tests that start the real binary and talk to it over loopback sockets.
//!
//! None asserts how fast anything is: they count packets, hold replies back, or wait for a
//! condition. Those in `slow` wait out the server's own long timers.

mod annotations;
mod cache;
mod docs;
mod files;
mod forwarding;
mod lifecycle;
mod listeners;
mod load;
mod memory;
mod names;
mod odd;
mod records;
mod relay;
mod released;
mod replica;
mod retries;
mod routes;
mod settings;
mod size;
mod slow;
mod stale;
mod state;
mod support;
mod topology;
mod watch;
mod watching;
mod webhook;
mod zone_files;
