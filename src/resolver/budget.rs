//! The memory that clients and upstreams can make podnamed hold, all of it.
//!
//! The parts add up to 16 MiB, beside `--cache-size`. With the program itself and the Services,
//! that fits the 64 MiB that `inject` sets. Each part is shared out by [`super::shares`].

const MIB: usize = 1 << 20;
/// Descriptors for the listeners, the connections of both kinds, the watch and the admin port.
const OTHER_FILES: u64 = 640;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// For queries that wait, and the questions that are out at upstreams.
    pub waiting: usize,
    /// What one unanswered message to an upstream counts for, in `waiting`.
    pub per_try: usize,
    /// For connections to upstreams.
    pub upstream_connections: usize,
    /// For what TCP clients have half sent, or not yet read.
    pub client_connections: usize,
}

impl Budget {
    /// Each try over UDP has a socket. Where descriptors are scarcer than bytes, a try counts
    /// for more, so that they are shared out fairly too and never run out.
    pub fn new(max_open_files: u64) -> Self {
        let waiting = 8 * MIB;
        let sockets = max_open_files.saturating_sub(OTHER_FILES).max(64);
        Self {
            waiting,
            per_try: ((waiting as u64 / sockets) as usize).max(768),
            upstream_connections: 4 * MIB,
            client_connections: 4 * MIB,
        }
    }
}
