//! Decides who gives way when a limit is reached: whoever causes the trouble.
//!
//! Holders form a tree, by client and then by the labels of their names from the right. Each
//! weighs more the longer it has held, and the heaviest branch gives way first. So a dead domain
//! or a greedy client pays for itself, at any depth and with no list of public suffixes. Nothing
//! is counted until a limit is reached.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::time::Duration;

use foldhash::quality::FixedState;
use hickory_proto::rr::Name;

/// The client, the last six labels, and the whole name.
const DEPTH: usize = 8;
/// Beyond this, age does not tell a dead name from a slow one, and only numbers count.
const SLOW: Duration = Duration::from_millis(500);

/// A place in the tree. Each step is a hash of itself and all the steps before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Path(pub [u32; DEPTH]);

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

pub(crate) struct Holder<T> {
    pub path: Path,
    pub held_for: Duration,
    pub id: T,
}

impl<T> Holder<T> {
    pub fn map<U>(self, wrap: impl FnOnce(T) -> U) -> Holder<U> {
        Holder {
            path: self.path,
            held_for: self.held_for,
            id: wrap(self.id),
        }
    }
}

/// The holders in the order in which they give way.
pub(crate) fn heaviest_first<T: Copy + Ord>(
    mut holders: Vec<Holder<T>>,
) -> impl Iterator<Item = T> {
    holders.sort_unstable_by_key(|holder| (holder.path, holder.id));
    let mut tree = Branch::grow(&holders, 0);
    std::iter::from_fn(move || Some(tree.take()?.0))
}

struct Branch<T> {
    weight: u64,
    holder: Option<T>,
    branches: BinaryHeap<Self>,
}

impl<T: Copy> Branch<T> {
    /// `holders` are sorted, and their paths are equal before `depth`.
    fn grow(holders: &[Holder<T>], depth: usize) -> Self {
        let (holder, branches) = match holders {
            [only] => (Some(only), BinaryHeap::new()),
            _ => {
                let same_step = |a: &Holder<T>, b: &Holder<T>| {
                    depth < DEPTH && a.path.0[depth] == b.path.0[depth]
                };
                let groups = holders.chunk_by(same_step);
                (
                    None,
                    groups.map(|group| Self::grow(group, depth + 1)).collect(),
                )
            }
        };
        // With the square root, a flood that has only just come still outweighs one slow name.
        let millis = |holder: &Holder<T>| holder.held_for.min(SLOW).as_millis() as u64;
        let own = holder.map_or(0, |holder| 1 + millis(holder).isqrt());
        Self {
            weight: own + branches.iter().map(|branch| branch.weight).sum::<u64>(),
            holder: holder.map(|holder| holder.id),
            branches,
        }
    }

    /// Removes the heaviest holder of the heaviest branch, and returns it with its weight.
    fn take(&mut self) -> Option<(T, u64)> {
        let (holder, weight) = match self.holder.take() {
            Some(holder) => (holder, self.weight),
            None => self.branches.peek_mut()?.take()?,
        };
        self.weight -= weight;
        Some((holder, weight))
    }
}

impl<T> Ord for Branch<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.weight.cmp(&other.weight)
    }
}

impl<T> PartialOrd for Branch<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Branch<T> {
    fn eq(&self, other: &Self) -> bool {
        self.weight == other.weight
    }
}

impl<T> Eq for Branch<T> {}

#[cfg(test)]
mod tests {
    use super::*;

    /// From a client's number, a name and milliseconds.
    fn order(holders: &[(u8, &'static str, u64)]) -> Vec<&'static str> {
        let holders = holders.iter().map(|&(client, name, held_for)| Holder {
            path: Path::new([10, 0, 0, client].into(), &Name::from_ascii(name).unwrap()),
            held_for: Duration::from_millis(held_for),
            id: name,
        });
        heaviest_first(holders.collect()).collect()
    }

    #[test]
    fn a_crowded_domain_gives_way_before_an_older_name_beside_it() {
        let holders = [
            (1, "slow.example.co.uk", 500),
            (1, "a.x.dead.example.co.uk", 300),
            (1, "b.y.dead.example.co.uk", 400),
            (1, "c.z.dead.example.co.uk", 350),
        ];
        let firsts = order(&holders).into_iter().map(|name| &name[..1]);
        assert_eq!(Vec::from_iter(firsts), ["b", "c", "s", "a"]);
    }

    #[test]
    fn a_greedy_client_gives_way_whatever_it_asks() {
        let holders = [(1, "a.one", 4), (1, "b.two", 9), (2, "c.three", 16)];
        assert_eq!(order(&holders), ["b.two", "c.three", "a.one"]);
    }

    #[test]
    fn many_quick_names_outlast_scattered_dead_ones() {
        let holders = [(1, "a.ok", 1), (1, "b.ok", 4), (1, "x", 90), (1, "y", 70)];
        assert_eq!(order(&holders), ["x", "y", "b.ok", "a.ok"]);
    }
}
