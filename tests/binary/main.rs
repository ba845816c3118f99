//! Tests that start the real binary and talk to it over loopback sockets.
//!
//! None asserts how fast anything is: they count packets, hold replies back, or wait for a
//! condition. Those in `slow` wait out the server's own long timers.

#[path = "../common/mod.rs"]
mod common;

mod allow_list;
mod annotations;
mod brief_metrics;
mod cache;
mod docs;
mod doctor;
mod files;
mod forwarding;
mod inject;
mod lifecycle;
mod listeners;
mod live_settings;
mod load;
mod many_pods;
mod memory;
mod mesh;
mod names;
mod prefer;
mod records;
mod relay;
mod relay_limits;
mod replica;
mod retries;
mod routes;
mod rules;
mod settings;
mod sidecar;
mod size;
mod slow;
mod stale;
mod state;
mod status;
mod supervisor;
mod support;
mod tenants;
mod top_and_tap;
mod topology;
mod unusual_replies;
mod watch;
mod webhook;
mod zone_files;
