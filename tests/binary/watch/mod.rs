//! Lists and watches, against a scripted API server.

mod faults;
mod helpers;
mod loading;
