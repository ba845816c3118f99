//! Runs the real resolver in virtual time, between modelled stub resolvers and upstreams, and
//! compares it with the same clients asking directly. `docs/contributing/testing.md` says how to replay a seed.

mod cases;
mod check;
mod clients;
mod cluster;
mod direct;
#[path = "../common/fixtures.rs"]
mod fixtures;
mod generate;
mod judge;
mod large_answers;
mod messages;
mod network;
mod scenario;
mod seeds;
mod sidecar;
mod sources;
mod steady_use;
mod stub;
mod timeline;
mod upstream;
