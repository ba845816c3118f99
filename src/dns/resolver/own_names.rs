//! The names that podnamed answers itself: first those in the settings, then those of the cluster.

use std::net::IpAddr;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};

use crate::dns::answer::Verdict;
use crate::dns::cache::served::{OwnAnswer, Served, Version};
use crate::dns::metrics::Source;
use crate::dns::question::{NameKind, Question};
use crate::dns::rules::{Rule, Rules, Stop};
use crate::dns::wire::{ExtendedError, Reply, Sections};
use crate::dns::zone::SharedZone;

pub struct OwnNames {
    zone: Arc<SharedZone>,
    pub rules: Arc<Rules>,
    reloads: u64,
}

impl OwnNames {
    pub fn new(zone: Arc<SharedZone>, rules: Arc<Rules>) -> Self {
        let reloads = 0;
        Self {
            zone,
            rules,
            reloads,
        }
    }

    pub fn set_rules(&mut self, rules: Arc<Rules>) {
        self.rules = rules;
        self.reloads += 1;
    }

    /// Grows with any change at all.
    pub fn generation(&self) -> u64 {
        self.zone.generation() + self.reloads
    }

    /// As `NAMESPACE/NAME`.
    pub fn pod_at(&self, address: IpAddr) -> Option<String> {
        self.zone.read().pod_at(address)
    }

    pub fn kind_of(&self, name: &Name) -> NameKind {
        match self.zone.read().is_cluster_name(name) {
            true => NameKind::Cluster,
            false => NameKind::Outside,
        }
    }

    /// Call this before [`OwnNames::answer`]. If the zone changes between the two, the answer is
    /// merely built again.
    pub fn version(&self, question: &Question) -> Version {
        let zone = self.zone.read().dependencies(&question.name);
        let reloads = self.reloads;
        Version { zone, reloads }
    }

    /// The reply to a query that may not go on, as the client has sent it.
    pub fn stop(&self, question: &Question) -> Option<(Served, Stop)> {
        let (rules, query) = (self.any_rules()?, &question.query);
        let wanted = query.is_internet().then(|| query.record_type());
        let stop = rules.stop(&question.name, wanted, self.ttl())?;
        Some((stopped(question, &stop), stop))
    }

    /// The same for a CNAME's target, if that is a later step of the client's search.
    pub fn stop_autopath(&self, asked: &Question, target: &Question) -> Option<Served> {
        let (rules, wanted) = (self.any_rules()?, target.query.record_type());
        let stop = rules.stop_autopath(&asked.name, &target.name, wanted, self.ttl())?;
        Some(stopped(asked, &stop))
    }

    /// Whether the zone has records for the name.
    pub fn is_in_zone(&self, name: &Name) -> bool {
        match self.zone.read().lookup(name, RecordType::TXT) {
            Verdict::Own(found) | Verdict::Fallback(found) | Verdict::Outdated(found) => {
                found.code == ResponseCode::NoError
            }
            _ => false,
        }
    }

    /// An upstream's reply, less the addresses in it that a rule takes away.
    pub fn without_overruled(&self, question: &Question, served: Served) -> Served {
        let query = &question.query;
        if self.rules.is_empty()
            || served.source.is_own()
            || !served.reply.has_extra_addresses(query)
        {
            return served;
        }
        let Some(mut sections) = served.reply.sections(query) else {
            return match served.reply.is_truncated() {
                true => served,
                false => Served::failure(question, "cannot check the reply against the rules"),
            };
        };
        match self.rules.remove_overruled(&question.name, &mut sections) {
            true => Served {
                reply: Reply::authoritative(query, &sections).into(),
                ..served
            },
            false => served,
        }
    }

    /// Whether podnamed's answer comes before any upstream's.
    pub fn has_the_last_word(&self, question: &Question) -> bool {
        matches!(self.verdict(question).0, Verdict::Own(_))
    }

    /// Builds the records, which for a large Service takes milliseconds.
    pub fn answer(&self, question: &Question) -> OwnAnswer {
        let (verdict, rule) = self.verdict(question);
        let served = |mut sections| {
            if rule.is_none() {
                self.rules.remove_overruled(&question.name, &mut sections);
            }
            encoded(question, &sections, rule)
        };
        match verdict {
            Verdict::Own(sections) => OwnAnswer::Own(served(sections)),
            Verdict::Fallback(sections) => OwnAnswer::Fallback(served(sections)),
            Verdict::Forward => OwnAnswer::Forward,
            Verdict::Wait => OwnAnswer::Wait,
            Verdict::Outdated(sections) => OwnAnswer::Outdated(served(sections), Weak::new()),
            Verdict::Subscribe => match self
                .zone
                .subscribe(&question.name, question.query.record_type())
            {
                true => OwnAnswer::Subscribe,
                false => OwnAnswer::Forward,
            },
        }
    }

    /// Corrects outdated records by the upstream's reply. `None` if they are not outdated, or that
    /// reply has been used already.
    pub fn reconcile(
        &self,
        question: &Question,
        own: &OwnAnswer,
        upstream: &Rc<Reply>,
    ) -> Option<OwnAnswer> {
        let OwnAnswer::Outdated(served, last) = own else {
            return None;
        };
        if Rc::ptr_eq(&served.reply, upstream) || last.as_ptr() == Rc::as_ptr(upstream) {
            return None;
        }
        let query = &question.query;
        let corrected = upstream.sections(query).and_then(|upstream| {
            let before = served.reply.sections(query).unwrap_or_default();
            self.zone
                .read()
                .reconcile(&question.name, query.record_type(), &before, &upstream)
        });
        let encode = |mut sections| {
            self.rules.remove_overruled(&question.name, &mut sections);
            encoded(question, &sections, None)
        };
        let served = corrected.map_or_else(|| served.clone(), encode);
        Some(OwnAnswer::Outdated(served, Rc::downgrade(upstream)))
    }

    fn any_rules(&self) -> Option<&Rules> {
        Some(&*self.rules).filter(|rules| !rules.is_empty())
    }

    pub fn ttl(&self) -> u32 {
        self.zone.read().settings.ttl
    }

    /// Also returns the rule in the settings that gave the verdict, or `None` if the zone gave it.
    fn verdict(&self, question: &Question) -> (Verdict, Option<Rule>) {
        let (zone, wanted) = (self.zone.read(), question.query.record_type());
        let from_zone = || zone.lookup(&question.name, wanted);
        match self.rules.lookup(&question.name, wanted, zone.settings.ttl) {
            Some((refusal, Rule::Block)) => (refusal, Some(Rule::Block)),
            _ if !question.query.is_internet() => (Verdict::Forward, None),
            None => (from_zone(), None),
            Some((own @ Verdict::Own(_), rule)) => (own, Some(rule)),
            Some((fallback, rule)) => match from_zone() {
                Verdict::Forward => (fallback, Some(rule)),
                // A name with a fixed address exists, even if the zone says NXDOMAIN.
                Verdict::Own(miss) | Verdict::Fallback(miss)
                    if miss.code == ResponseCode::NXDomain =>
                {
                    (fallback, Some(rule))
                }
                from_zone => (from_zone, None),
            },
        }
    }
}

fn encoded(question: &Question, sections: &Sections, rule: Option<Rule>) -> Served {
    let reply = Reply::authoritative(&question.query, sections);
    let blocked = |reply: Reply, why| reply.with_error(ExtendedError::Blocked, why);
    let (reply, source) = match rule {
        None => (reply, Source::Zone),
        Some(Rule::Block) => (blocked(reply, "by --block"), Source::Blocked),
        Some(Rule::Only) => (blocked(reply, "not listed in --only"), Source::Blocked),
        Some(Rule::IpFamily) => (reply, Source::Blocked),
        Some(Rule::Host) => (reply, Source::Hosts),
        Some(Rule::Alias) => (reply, Source::Alias),
        Some(Rule::ZoneFile) => (reply, Source::File),
        Some(Rule::Route) => (reply, Source::Search),
    };
    Served::new(reply, source)
}

fn stopped(question: &Question, stop: &Stop) -> Served {
    let served = encoded(question, &stop.sections, Some(stop.rule));
    match stop.is_search_step && stop.rule != Rule::Block {
        true => Served {
            source: Source::Search,
            ..served
        },
        false => served,
    }
}
