//! What the tests of the binary share: its commands, clients, and scripted upstreams and API servers.

mod api;
mod command;
mod dns;
mod folder;
mod objects;
mod relay;
mod server;
mod upstream;

pub use hickory_proto::op::{Message, ResponseCode};
pub use serde_json::{Value, json};

pub use self::{
    api::*, command::*, dns::*, folder::*, objects::*, relay::*, server::*, upstream::*,
};
pub use crate::common::{process::*, server::Server, wait::*};
