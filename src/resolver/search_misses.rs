//! Caches search misses for longer than their TTL, where that cannot hide a new name. A search miss
//! is the NXDOMAIN that a client gets when it tries a name with a search domain appended.

use std::rc::Rc;
use std::time::Instant;

use hickory_proto::op::ResponseCode;

use super::cache::Cache;
use super::cache_entry::CachedReply;
use super::lifetime::Lifetime;
use super::question::{NameKind, Question};
use crate::names::Overrides;
use crate::search_path::SearchPath;
use crate::wire::read_name;
use crate::zone::Dependencies;

const SEARCH_MISS_TTL: u32 = 300;

pub(super) enum Extension {
    None,
    To(Lifetime),
    /// It cannot be decided until the upstream has answered this query about the namespace.
    Needs(Rc<Question>),
}

/// Where to find out whether the name resolves without its search domain.
pub(super) struct Evidence<'a> {
    pub search: &'a SearchPath,
    pub cache: &'a Cache,
    pub overrides: &'a Overrides,
}

pub(super) fn extension(
    now: Instant,
    question: &Question,
    negative: &CachedReply,
    dependencies: Dependencies,
    evidence: Evidence,
) -> Extension {
    let (search, cache) = (evidence.search, evidence.cache);
    if !is_definite_nxdomain(negative) || negative.lifetime.seconds >= SEARCH_MISS_TTL {
        return Extension::None;
    }
    let long = Lifetime {
        seconds: SEARCH_MISS_TTL,
        ..negative.lifetime
    };
    if dependencies.is_absent {
        return Extension::To(long);
    }
    let name = question.wire_name();
    let rest_of_key = &question.key[name.len()..];
    let resolves_outside = |given: &[u8]| {
        let bare = cache.fetched(now, &[given, b"\0", rest_of_key].concat());
        bare.is_some_and(|it| {
            it.reply.code() == ResponseCode::NoError && it.lifetime.overdue(now) < long.length()
        }) || read_name(&[given, b"\0"].concat()).is_some_and(|it| evidence.overrides.resolves(&it))
    };
    if negative.has_existed
        || !search
            .readings(name)
            .any(|reading| resolves_outside(reading.given))
    {
        return Extension::None;
    }
    // `app` and `dev` are namespaces as well as top-level domains.
    let Some(namespace) = search.namespace_of(name) else {
        return Extension::To(long);
    };
    let known = cache.fetched(now, &[namespace, rest_of_key].concat());
    match known.filter(|it| now < it.lifetime.began + long.length()) {
        Some(known) if is_definite_nxdomain(known) => {
            let older_by = negative
                .lifetime
                .began
                .saturating_duration_since(known.lifetime.began)
                .as_secs() as u32;
            Extension::To(Lifetime {
                seconds: SEARCH_MISS_TTL
                    .saturating_sub(older_by)
                    .max(negative.lifetime.seconds),
                ..long
            })
        }
        Some(_) => Extension::None,
        None => read_name(namespace).map_or(Extension::None, |name| {
            Extension::Needs(question.about(name, NameKind::Cluster))
        }),
    }
}

fn is_definite_nxdomain(fetched: &CachedReply) -> bool {
    fetched.is_definite
        && fetched.reply.code() == ResponseCode::NXDomain
        && !fetched.reply.has_answers()
}
