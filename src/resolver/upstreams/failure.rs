//! Why an upstream gave no answer, in words for the log and the client.

use hickory_proto::op::ResponseCode;

use crate::metrics::code_name;
use crate::resolver::sockets::Fault;
use crate::wire::Unusable;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}")]
    Fault(#[from] Fault),
    #[error("it answered {}", code_name(*.0))]
    Code(ResponseCode),
    #[error("it referred the query to another server")]
    Referral,
    #[error("its reply was damaged")]
    Damaged,
    #[error("it did not reply")]
    Silence,
    #[error("it sends the query back to podnamed")]
    Loop,
}

impl From<Unusable> for Failure {
    fn from(unusable: Unusable) -> Self {
        match unusable {
            Unusable::Rejected(code) => Self::Code(code),
            Unusable::Unrelated | Unusable::Damaged => Self::Damaged,
        }
    }
}
