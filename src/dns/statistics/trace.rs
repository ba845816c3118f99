//! One query and its fate, for the query log and for `podnamed tap`.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};
use tracing::{field, info};

use crate::dns::metrics::{Source, code_name};
use crate::dns::question::Question;
use crate::dns::wire::{Limit, Reply};

#[derive(Debug)]
pub struct QueryTrace {
    pub client: SocketAddr,
    /// `None` for a message that was malformed or not a query.
    pub question: Option<Rc<Question>>,
    pub reply: Option<Rc<Reply>>,
    /// `None` if the query got no reply.
    pub code: Option<ResponseCode>,
    pub source: Source,
    pub took: Duration,
    /// NXDOMAIN for a search domain, after which the client went on to the next.
    pub is_search_miss: bool,
}

impl QueryTrace {
    pub fn question(&self) -> Option<(&Name, RecordType)> {
        let question = self.question.as_ref()?;
        Some((&question.name, question.query.record_type()))
    }

    pub fn is_failure(&self) -> bool {
        self.code != Some(ResponseCode::NoError) && !self.is_search_miss
    }

    /// The records of the answer, as many as fit a reply over UDP.
    pub fn answers(&self) -> Vec<String> {
        let (Some(question), Some(reply)) = (&self.question, &self.reply) else {
            return Vec::new();
        };
        let limit = Limit::udp(&question.query, [0; 4].into(), false);
        let answers = reply
            .parsed(&question.query, limit)
            .into_iter()
            .flat_map(|it| it.answers);
        answers.map(|record| record.data.to_string()).collect()
    }

    pub fn log(&self) {
        let (name, record_type) = self.question().unzip();
        info!(
            client = %self.client,
            name = name.map(Name::to_ascii),
            r#type = record_type.map(field::display),
            rcode = code_name(self.code),
            source = self.source.as_str(),
            duration_ms = milliseconds(self.took),
            search_miss = self.is_search_miss.then_some(true),
            "query"
        );
    }
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
