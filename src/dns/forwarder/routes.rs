//! The upstreams behind each list of addresses in the settings.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use hickory_proto::rr::Name;

use super::retries::RetryBudget;
use super::upstream::Upstream;
use crate::dns::metrics::DnsMetrics;
use crate::dns::rules::routes::{Address, RouteTable};

#[derive(Default)]
pub(super) struct Routes {
    pub table: RouteTable,
    by_list: HashMap<Vec<Address>, Rc<Route>>,
}

#[derive(Default)]
pub(super) struct Route {
    /// In order of preference. An upstream's place here is its *rank*.
    pub upstreams: Vec<Rc<Upstream>>,
    /// Each route has its own budget, so that a dead route does not use up the others' retries.
    pub retries: RefCell<RetryBudget>,
}

impl Routes {
    /// An address has one upstream in all routes, which keeps what has been learnt about it.
    pub fn set(&mut self, table: RouteTable, metrics: &Arc<DnsMetrics>) {
        let old = self.by_list.values().flat_map(|route| &route.upstreams);
        let mut known = HashMap::from_iter(old.map(|it| (it.address.clone(), it.clone())));
        self.by_list.clear();
        for list in table.lists() {
            let mut route = Route::default();
            for address in list {
                if route.upstreams.iter().all(|it| it.address != *address) {
                    let new = || Rc::new(Upstream::new(address.clone(), metrics.clone()));
                    let upstream = known.entry(address.clone()).or_insert_with(new);
                    route.upstreams.push(upstream.clone());
                }
            }
            self.by_list.insert(list.clone(), Rc::new(route));
        }
        self.table = table;
    }

    pub fn find(&self, name: &Name) -> &Rc<Route> {
        &self.by_list[self.table.upstreams_for(name)]
    }
}
