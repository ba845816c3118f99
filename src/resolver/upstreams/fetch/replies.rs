//! What each reply or failure of a try means for its fetch.

use std::rc::Rc;
use std::time::Duration;

use hickory_proto::op::ResponseCode;

use super::state::{Context, Fetch};
use crate::resolver::sockets::Fault;
use crate::resolver::upstreams::exchange::State;
use crate::resolver::upstreams::failure::Failure;
use crate::resolver::upstreams::outbox::TryId;
use crate::resolver::upstreams::outcome::{Found, Partial, Quality};
use crate::resolver::upstreams::tries::OpenTry;
use crate::wire::{ExtendedError, Reply};

/// The longest TTL for a reply from any upstream but the first, so that the first is soon asked
/// again.
const FAILOVER_TTL: u32 = 5;
/// How much longer than usual a UDP client waits for all of a truncated reply.
const WHOLE_REPLY_MARGIN: Duration = Duration::from_millis(250);

impl Fetch {
    /// A try has ended, with a reply or without.
    pub fn receive(
        &mut self,
        cx: &mut Context,
        id: TryId,
        sent: &OpenTry,
        result: Result<Reply, Failure>,
    ) {
        let (now, form, upstream) = (cx.now, sent.what.form, sent.what.upstream);
        let Some(index) = self.exchanges.iter().position(|it| it.upstream == upstream) else {
            return;
        };
        self.exchanges[index].ended(id);
        let result = result.map(|mut reply| {
            if index > 0 {
                reply.cap_ttls(FAILOVER_TTL);
            }
            reply
        });
        let (why, reply) = match result {
            _ if self.exchanges[index].has_replied() => return,
            Ok(reply) if is_refusal(reply.code()) => (Failure::Code(reply.code()), Some(reply)),
            Ok(reply) if reply.is_referral() => (Failure::Referral, Some(reply)),
            Ok(reply) if reply.is_truncated() && form.over_udp => {
                return self.truncated(cx, index, sent, reply);
            }
            Ok(reply) => {
                cx.route.replied(now, || self.demand.path());
                self.exchanges[index].state =
                    State::Replied(Rc::new(reply), (now, now - sent.sent));
                return;
            }
            Err(why) => (why, None),
        };
        self.note_failure(cx, upstream, &why, reply);
        let is_last = index + 1 == self.exchanges.len();
        let (exchange, demand) = (&mut self.exchanges[index], &self.demand);
        match why {
            _ if !exchange.is_waiting() => {}
            // That is how a server without EDNS says so (RFC 6891 §7), or fails to.
            Failure::Code(ResponseCode::FormErr | ResponseCode::BADVERS) | Failure::Damaged
                if exchange.avoid_edns(now, form, demand, cx.tries) => {}
            Failure::Fault(Fault::Network(_))
                if form.over_udp && exchange.could_try_tcp(demand) =>
            {
                exchange.go_on_over_tcp(why);
            }
            // Behind a Service, a closed port may mean that only one pod is gone, and the next try
            // may reach another.
            Failure::Fault(Fault::Network(_))
                if is_last
                    && exchange.is_first_try()
                    && cx.route.spend_retry(now, demand.path()) =>
            {
                match form.over_udp {
                    true => exchange.retry(now, demand, cx.tries),
                    false => exchange.send_over_stream(now, demand, cx.tries, true),
                }
            }
            why => exchange.try_failed(now, id, sent, why, cx.tries, is_last),
        }
    }

    /// A message has come with the try's id that is not its reply. The true reply may still come.
    pub fn receive_garbage(&mut self, cx: &mut Context, sent: &OpenTry) {
        let exchange = self
            .exchanges
            .iter_mut()
            .find(|it| it.upstream == sent.what.upstream);
        if let Some(exchange) =
            exchange.filter(|it| it.is_waiting() && !self.demand.question.query.needs_edns())
        {
            exchange.avoid_edns(cx.now, sent.what.form, &self.demand, cx.tries);
        }
    }

    pub fn loop_proven(&mut self, cx: &mut Context, upstream: usize) {
        self.note_failure(cx, upstream, &Failure::Loop, None);
        if let Some(exchange) = self.exchange_at(upstream) {
            exchange.fail_now(cx.now, Failure::Loop);
        }
    }

    fn truncated(&mut self, cx: &mut Context, index: usize, sent: &OpenTry, reply: Reply) {
        if self.exchanges[index].switch_to_stream(cx.now, sent) {
            self.asked_anew = Some(cx.now);
        }
        let form = sent.what.form;
        self.is_large = true;
        let is_larger = (self.partial.as_ref())
            .is_none_or(|old| form.size() > old.offered || reply.size() > old.reply.size());
        if reply.has_answers() && is_larger && !self.is_answered {
            let health = &cx.tries.upstreams[self.exchanges[index].upstream].health;
            let margin = health.timeout(self.demand.question.kind) + WHOLE_REPLY_MARGIN;
            self.partial = Some(Partial {
                reply: Rc::new(reply),
                offered: form.size(),
                arrived: cx.now,
                rest_is_overdue: cx.now + margin,
            });
        }
        self.report_outcome(cx, None);
    }

    /// A client may understand a NOTIMP or a referral, so that is passed on if nothing better comes.
    fn note_failure(&mut self, cx: &Context, upstream: usize, why: &Failure, reply: Option<Reply>) {
        let query = &self.demand.question.query;
        let (reply, quality) = match reply {
            Some(reply)
                if !matches!(reply.code(), ResponseCode::ServFail | ResponseCode::Refused) =>
            {
                let quality = reply
                    .lifetime(query)
                    .map_or(Quality::Inconclusive, |_| Quality::Good);
                (reply, quality)
            }
            _ if self
                .last_resort
                .as_ref()
                .is_some_and(|it| it.quality != Quality::Failure) =>
            {
                return;
            }
            reply => {
                let text = format!("{}: {why}", cx.tries.upstreams[upstream].address);
                let own = Reply::error(
                    query,
                    ResponseCode::ServFail,
                    ExtendedError::NetworkError,
                    &text,
                );
                (
                    reply.into_iter().fold(own, Reply::with_error_of),
                    Quality::Failure,
                )
            }
        };
        self.last_resort = Some(Found {
            reply: Rc::new(reply),
            timing: None,
            quality,
        });
    }
}

/// The codes on which a stub resolver asks its next nameserver, and FORMERR.
fn is_refusal(code: ResponseCode) -> bool {
    use ResponseCode::{FormErr, NotImp, Refused, ServFail};
    matches!(code, FormErr | NotImp | Refused | ServFail)
}
