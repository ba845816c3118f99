//! Follows CNAMEs to the names that podnamed has a say in, and joins the replies along the way.

use std::rc::Rc;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::rdata::CNAME;
use hickory_proto::rr::{Name, RData};

use super::answers::Answers;
use super::waiting::Lookup;
use crate::dns::answer::Found;
use crate::dns::cache::served::Served;
use crate::dns::metrics::Source;
use crate::dns::question::Question;
use crate::dns::rules::MAX_CHAIN;
use crate::dns::wire::{ExtendedError, Reply, is_conclusive};

/// What a reply means for its look-up.
pub(super) enum Link {
    /// The look-up has gone on to another name.
    Next,
    /// The last part of the answer.
    End(Served),
    /// The whole answer, in place of what has been gathered.
    Stop(Served),
}

impl Answers {
    pub(super) fn next_link(&self, lookup: &mut Lookup, served: Served) -> Link {
        if let Some(stop) = self.autopath_stop(lookup, &served) {
            return Link::Stop(stop);
        }
        let question = &lookup.current;
        let Some((count, target)) = self.target_to_follow(question, &served) else {
            return self.end_of_chain(lookup, served);
        };
        let aliases = match served.source.is_own() {
            true => Some(served.reply.clone()),
            false => (served
                .reply
                .first_aliases(&question.query, count, served.age))
            .map(Rc::new),
        };
        let Some(aliases) = aliases.filter(|_| lookup.aliases.len() < MAX_CHAIN) else {
            return Link::Stop(Served::failure(&lookup.asked, "CNAME loop"));
        };
        lookup.follow(aliases, served.source, target);
        if served.source == Source::Alias
            && let Some(service) = self.as_service(lookup)
            && self.own.is_in_zone(&service)
        {
            self.follow_to_service(lookup, service);
        }
        Link::Next
    }

    /// An upstream's first CNAME may be a later step of the client's search, which a rule ends.
    fn autopath_stop(&self, lookup: &Lookup, served: &Served) -> Option<Served> {
        if served.source.is_own() || !lookup.aliases.is_empty() {
            return None;
        }
        let question = &lookup.current;
        let (_, target) = served.reply.alias_targets(&question.query).next()?;
        (self.own).stop_autopath(question, &self.about(question, target))
    }

    /// Also returns how many of the reply's CNAMEs lead there. An upstream's chain counts up to a
    /// name that podnamed answers itself or sends elsewhere, such as the target of an ExternalName.
    fn target_to_follow(
        &self,
        question: &Question,
        served: &Served,
    ) -> Option<(usize, Rc<Question>)> {
        let targets = served.reply.alias_targets(&question.query);
        let mut targets = targets.map(|(count, name)| (count, self.about(question, name)));
        targets.find(|(_, target)| {
            served.source.is_own()
                || self.own.has_the_last_word(target)
                || self.own.rules.reroutes(&question.name, &target.name)
        })
    }

    /// An alias may name a Service as a pod would, by `service.namespace`. That may be a public
    /// name too, so a Service that podnamed does not watch is tried only once that has failed.
    fn end_of_chain(&self, lookup: &mut Lookup, served: Served) -> Link {
        let is_found = served.reply.code() == ResponseCode::NoError;
        match lookup.miss_as_written.clone() {
            Some(miss) if !is_found => {
                lookup.aliases.pop();
                return Link::End(miss);
            }
            None if served.reply.is_plain_nxdomain()
                && !served.source.is_own()
                && let Some(service) = self.as_service(lookup) =>
            {
                lookup.miss_as_written = Some(served);
                self.follow_to_service(lookup, service);
                return Link::Next;
            }
            _ => {}
        }
        Link::End(self.own.without_overruled(&lookup.current, served))
    }

    fn as_service(&self, lookup: &Lookup) -> Option<Name> {
        let (rules, current) = (&self.own.rules, &lookup.current.name);
        let is_target = lookup.alias_source == Some(Source::Alias)
            && rules.end_of_aliases(&lookup.asked.name) == *current;
        (is_target && !rules.resolves(current)).then(|| rules.search.in_cluster(current))?
    }

    fn follow_to_service(&self, lookup: &mut Lookup, service: Name) {
        let short = lookup.current.clone();
        let alias = Found::records(vec![RData::CNAME(CNAME(service.clone()))], self.own.ttl());
        let alias = Reply::authoritative(
            &short.query,
            &alias.into_sections(&short.name, &short.name, 0),
        );
        lookup.follow(alias.into(), Source::Alias, self.about(&short, service));
    }

    fn about(&self, question: &Question, name: Name) -> Rc<Question> {
        let kind = self.own.kind_of(&name);
        question.about(name, kind)
    }

    /// Puts the look-up's CNAMEs in front of the reply about their target.
    pub(super) fn join(&mut self, lookup: &Lookup, end: Served) -> Served {
        let Some(source) = lookup.alias_source else {
            return end;
        };
        if !is_conclusive(end.reply.code()) {
            let (code, why) = (end.reply.code(), "the alias's target cannot be resolved");
            let reply = Reply::error(&lookup.asked.query, code, ExtendedError::Other, why);
            return Served::new(reply, Source::Error);
        }
        match self.cache.chain(&lookup.asked, &lookup.aliases, &end.reply) {
            Some(reply) => Served {
                reply,
                source,
                age: end.age,
            },
            None => Served::failure(&lookup.asked, "CNAME loop"),
        }
    }
}
