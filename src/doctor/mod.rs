//! Says why a name does or does not resolve. The server gives the answers and the reasons for
//! them; doctor checks what lies around the server, and puts it all into words.

mod lookup;
mod name;
mod report;
mod rules;
mod server;
mod service;
mod setup;
mod source;
mod subject;
mod suspect;
mod typos;
mod wiring;

pub use report::{check_lines, detail_line};
pub use subject::Subject;

use self::report::Report;
use crate::config::{Error, RawSettings};

/// `own` are doctor's flags and variables, which choose a server or stand in for its settings.
pub async fn examine(own: RawSettings, subject: Option<&Subject>) -> Result<Report, Error> {
    let mut report = Report::default();
    let pod = setup::check(own, &mut report).await?;
    if let Some(subject) = subject {
        name::check(subject, &pod, &mut report).await;
    }
    Ok(report)
}
