//! Users' files, as people save them, read within stated limits.

mod changes;
mod documents;
mod error;
mod json;
mod text;
mod yaml;

pub use changes::ChangedFile;
pub use documents::{Document, documents};
pub use error::{Error, abridge, printable};
pub use json::count_values;
pub use text::{MIB, decode, open, read, require_all_text, require_text};
pub use yaml::{Dialect, events};
