//! Settings come in layers: the chart's or `inject`'s, the Namespace's, and the pod's. A later layer
//! adds rules, but cannot let through what an earlier one refuses.

use hickory_proto::rr::{Name, RecordType};

use super::gate::Gate;
use super::hosts::{Entry, Hosts};
use super::pattern::{Domains, Pattern};
use super::{Rule, Rules};

#[derive(Default)]
pub struct Layer {
    pub blocks: Vec<Pattern>,
    pub only: Option<Vec<Pattern>>,
    /// Whether its blocks and its allow-list are only tried out.
    pub is_audited: bool,
    pub hosts: Hosts,
    pub routes: Vec<Name>,
}

impl Rules {
    /// Returns the layer's rules that are left out, because they would lift an earlier layer's.
    pub fn add_layer(&mut self, mut layer: Layer) -> Vec<(Rule, Pattern)> {
        let mut lifting = Vec::new();
        if !self.enforced.is_open() {
            let lifts = |(pattern, entry): &(Pattern, &Entry)| {
                !self.admits(&pattern.as_name())
                    || matches!(entry, Entry::Alias(target) if !self.admits(target))
            };
            let hosts = layer.hosts.iter().filter(lifts);
            lifting.extend(hosts.map(|(pattern, entry)| (entry.rule(), pattern)));
            layer.hosts.remove(lifting.iter().map(|(_, it)| it));

            let is_blocked = |it: Pattern| self.is_blocked(&it.as_name());
            let routes = (layer.routes).extract_if(.., |domain| {
                is_blocked(Pattern::Exact(domain.clone()))
                    || is_blocked(Pattern::Below(domain.clone()))
            });
            lifting.extend(routes.map(|domain| (Rule::Route, Pattern::Exact(domain))));
        }
        self.hosts.lay_over(layer.hosts);
        (self.routes).extend(layer.routes.into_iter().map(Pattern::Exact));
        let Gate {
            blocks,
            allow_lists,
        } = match layer.is_audited {
            true => self.audited.get_or_insert_default(),
            false => &mut self.enforced,
        };
        blocks.extend(layer.blocks);
        if let Some(only) = layer.only {
            allow_lists.push_mut(Domains::default()).extend(only);
        }
        lifting
    }

    pub(super) fn is_blocked(&self, name: &Name) -> bool {
        self.final_rule(name, RecordType::ANY) == Some(Rule::Block)
    }
}
