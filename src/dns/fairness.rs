//! Decides what to evict when a limit is reached, so that the client or domain that caused the
//! overload bears its cost.
//!
//! The consumers of a resource form a tree, by client and then by the labels of their names from
//! the right. A consumer weighs more the older it is, and eviction begins in the heaviest branch,
//! or in one that has most of the consumers. That finds a dead domain or a greedy client at any
//! depth, with no list of public suffixes. The tree is built only when a limit is reached.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::time::Duration;

use foldhash::quality::FixedState;
use hickory_proto::rr::Name;

/// The client, the last six labels, and the whole name.
const DEPTH: usize = 8;
/// Beyond this age a dead name cannot be told from a slow one, so the weight stops growing.
const SLOW: Duration = Duration::from_millis(500);

/// A place in the tree. Each step is a hash of itself and all the steps before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(pub [u32; DEPTH]);

impl Path {
    pub fn new(client: IpAddr, name: &Name) -> Self {
        let hasher = FixedState::default();
        let (mut hash, mut labels) = (hasher.hash_one(client), name.iter().rev());
        Self(std::array::from_fn(|depth| {
            let count = match depth {
                0 => 0,
                1..7 => 1,
                _ => usize::MAX,
            };
            let start = hasher.hash_one(hash);
            hash = (labels.by_ref().take(count))
                .fold(start, |hash, label| hasher.hash_one((hash, label)));
            hash as u32
        }))
    }

    /// How many steps two paths share.
    pub fn closeness(&self, other: &Self) -> usize {
        let steps = self.0.iter().zip(&other.0);
        steps.take_while(|(own, other)| own == other).count()
    }
}

pub struct Consumer<T> {
    pub path: Path,
    pub age: Duration,
    pub id: T,
}

impl<T> Consumer<T> {
    pub fn map<U>(self, wrap: impl FnOnce(T) -> U) -> Consumer<U> {
        Consumer {
            path: self.path,
            age: self.age,
            id: wrap(self.id),
        }
    }
}

/// The consumers in the order in which they should be evicted.
pub fn heaviest_first<T: Copy + Ord>(mut consumers: Vec<Consumer<T>>) -> impl Iterator<Item = T> {
    consumers.sort_unstable_by_key(|consumer| (consumer.path, consumer.id));
    let mut tree = Branch::grow(&consumers, 0, consumers.len() / 2);
    std::iter::from_fn(move || Some(tree.take()?.0))
}

/// The holder of a resource that must give way to a newcomer, if one must: one of the
/// client or domain that has clearly more than the newcomer's own.
pub fn over_its_share<T: Copy + Ord>(newcomer: &Path, mut holders: Vec<(Path, T)>) -> Option<T> {
    holders.sort_unstable();
    let mut siblings = &holders[..];
    for (depth, own_step) in newcomer.0.into_iter().enumerate() {
        let branches = || siblings.chunk_by(move |a, b| a.0.0[depth] == b.0.0[depth]);
        let own = branches()
            .find(|branch| branch[0].0.0[depth] == own_step)
            .unwrap_or_default();
        let largest = branches().max_by_key(|branch| branch.len())?;
        if largest.len() > own.len() + 1 {
            let consumer = |&(path, id): &(Path, T)| Consumer {
                path,
                age: Duration::ZERO,
                id,
            };
            return heaviest_first(largest.iter().map(consumer).collect()).next();
        }
        siblings = own;
    }
    None
}

struct Branch<T> {
    /// How many it has beyond half of all. A flood whose evicted queries come straight back is
    /// young, and so weighs little.
    excess: usize,
    weight: u64,
    consumer: Option<T>,
    branches: BinaryHeap<Self>,
}

impl<T: Copy> Branch<T> {
    /// `consumers` are sorted, and their paths are equal before `depth`.
    fn grow(consumers: &[Consumer<T>], depth: usize, half: usize) -> Self {
        let (consumer, branches) = match consumers {
            [only] => (Some(only), BinaryHeap::new()),
            _ => {
                let same_step = |a: &Consumer<T>, b: &Consumer<T>| {
                    depth < DEPTH && a.path.0[depth] == b.path.0[depth]
                };
                let groups = consumers.chunk_by(same_step);
                (
                    None,
                    groups
                        .map(|group| Self::grow(group, depth + 1, half))
                        .collect(),
                )
            }
        };
        // With the square root, a flood that has only just come still outweighs one slow name.
        let millis = |consumer: &Consumer<T>| consumer.age.min(SLOW).as_millis() as u64;
        let own = consumer.map_or(0, |consumer| 1 + millis(consumer).isqrt());
        Self {
            excess: consumers.len().saturating_sub(half),
            weight: own + branches.iter().map(|branch| branch.weight).sum::<u64>(),
            consumer: consumer.map(|consumer| consumer.id),
            branches,
        }
    }

    /// Removes the heaviest consumer of the heaviest branch, and returns it with its weight.
    fn take(&mut self) -> Option<(T, u64)> {
        let (consumer, weight) = match self.consumer.take() {
            Some(consumer) => (consumer, self.weight),
            None => self.branches.peek_mut()?.take()?,
        };
        self.weight -= weight;
        self.excess = self.excess.saturating_sub(1);
        Some((consumer, weight))
    }
}

impl<T> Ord for Branch<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.excess, self.weight).cmp(&(other.excess, other.weight))
    }
}

impl<T> PartialOrd for Branch<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Branch<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T> Eq for Branch<T> {}

#[cfg(test)]
mod tests {
    use super::*;

    /// From a client's number, a name and milliseconds.
    fn order(consumers: &[(u8, &'static str, u64)]) -> Vec<&'static str> {
        let consumers = consumers.iter().map(|&(client, name, age)| Consumer {
            path: Path::new([10, 0, 0, client].into(), &Name::from_ascii(name).unwrap()),
            age: Duration::from_millis(age),
            id: name,
        });
        heaviest_first(consumers.collect()).collect()
    }

    #[test]
    fn a_crowded_domain_is_evicted_before_an_older_name_beside_it() {
        let consumers = [
            (1, "slow.example.co.uk", 500),
            (1, "a.x.dead.example.co.uk", 300),
            (1, "b.y.dead.example.co.uk", 400),
            (1, "c.z.dead.example.co.uk", 350),
        ];
        let firsts = order(&consumers).into_iter().map(|name| &name[..1]);
        assert_eq!(Vec::from_iter(firsts), ["b", "c", "s", "a"]);
    }

    #[test]
    fn only_a_domain_with_more_than_its_share_gives_way() {
        let path = |name| Path::new([10, 0, 0, 1].into(), &Name::from_ascii(name).unwrap());
        let holders = ["a.dead.test", "b.dead.test", "c.dead.test", "a.ok.test"];
        let gives_way = |name| over_its_share(&path(name), holders.map(|it| (path(it), it)).into());
        assert!(gives_way("b.ok.test").is_some_and(|it| it.ends_with("dead.test")));
        assert_eq!(gives_way("d.dead.test"), None);
    }

    #[test]
    fn a_domain_with_most_of_the_queries_is_evicted_however_young_they_are() {
        let consumers = [(1, "slow", 500), (1, "a.flood", 0), (1, "b.flood", 1)];
        assert_eq!(order(&consumers), ["b.flood", "slow", "a.flood"]);
    }

    #[test]
    fn a_greedy_client_is_evicted_whatever_it_asks() {
        let consumers = [(1, "a.one", 4), (1, "b.two", 9), (2, "c.three", 16)];
        assert_eq!(order(&consumers), ["b.two", "c.three", "a.one"]);
    }

    #[test]
    fn many_quick_names_outlast_scattered_dead_ones() {
        let consumers = [(1, "a.ok", 1), (1, "b.ok", 4), (1, "x", 90), (1, "y", 70)];
        assert_eq!(order(&consumers), ["x", "y", "b.ok", "a.ok"]);
    }
}
