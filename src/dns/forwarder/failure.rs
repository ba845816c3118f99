//! Why an upstream gave no answer, in words for the log and the client.

use std::rc::Rc;

use hickory_proto::op::ResponseCode::{NoError, NotImp, Refused, ServFail};

use super::sockets::Fault;
use crate::dns::metrics::code_name;
use crate::dns::rules::routes::Address;
use crate::dns::wire::{ExtendedError, Query, Reply};

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}")]
    Fault(#[from] Fault),
    #[error("{}", in_words(.0))]
    Reply(Rc<Reply>),
    #[error("its reply was damaged")]
    Damaged,
    #[error("it did not reply")]
    Silence,
    #[error("it sends the query back to podnamed")]
    Loop,
}

/// Any other reply goes back to the client: an answer, or something that the client knows what to
/// do with, such as TC or FORMERR.
pub(super) fn is_failure(reply: &Reply) -> bool {
    matches!(reply.code(), ServFail | Refused | NotImp) || reply.is_referral()
}

fn in_words(reply: &Reply) -> String {
    match reply.code() {
        NoError => "it referred the query to another server".into(),
        _ if reply.is_verbatim() => Failure::Damaged.to_string(),
        code => format!("it answered {}", code_name(code)),
    }
}

impl Failure {
    /// What the client gets if no upstream has replied. glibc treats REFUSED as it does a closed
    /// port, whereas after SERVFAIL it walks on through its search list.
    pub fn to_reply(&self, query: &Query, upstream: &Address) -> Reply {
        let code = match self {
            Self::Fault(Fault::Network(_)) => Refused,
            _ => ServFail,
        };
        let why = format!("{upstream}: {self}");
        Reply::error(query, code, ExtendedError::NetworkError, &why)
    }
}
