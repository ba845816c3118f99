//! Keeps the search path's misses for longer, where that cannot hide a new name.

use std::rc::Rc;
use std::time::Instant;

use hickory_proto::op::ResponseCode;

use super::cache::Cache;
use super::entry::Fetched;
use super::life::Life;
use super::question::{Names, Question};
use crate::names::Overrides;
use crate::search_path::SearchPath;
use crate::wire::read_name;
use crate::zone::Dependencies;

const LONG_MISS: u32 = 300;

pub(super) enum Extension {
    None,
    To(Life),
    /// It depends on the upstream's answer to this question about the namespace.
    Needs(Rc<Question>),
}

/// What says whether the name without its search domain resolves.
pub(super) struct Known<'a> {
    pub search: &'a SearchPath,
    pub cache: &'a Cache,
    pub overrides: &'a Overrides,
}

pub(super) fn extension(
    now: Instant,
    question: &Question,
    miss: &Fetched,
    dependencies: Dependencies,
    known: Known,
) -> Extension {
    let (search, cache) = (known.search, known.cache);
    if !is_sure_miss(miss) || miss.life.seconds >= LONG_MISS {
        return Extension::None;
    }
    let long = Life {
        seconds: LONG_MISS,
        ..miss.life
    };
    if dependencies.is_absent {
        return Extension::To(long);
    }
    let name = question.wire_name();
    let rest_of_key = &question.key[name.len()..];
    let resolves_outside = |given: &[u8]| {
        let bare = cache.fetched(now, &[given, b"\0", rest_of_key].concat());
        bare.is_some_and(|it| {
            it.reply.code() == ResponseCode::NoError && it.life.overdue(now) < long.length()
        }) || read_name(&[given, b"\0"].concat()).is_some_and(|it| known.overrides.resolves(&it))
    };
    if miss.once_existed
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
    match known.filter(|it| now < it.life.began + long.length()) {
        Some(known) if is_sure_miss(known) => {
            let older_by = miss
                .life
                .began
                .saturating_duration_since(known.life.began)
                .as_secs() as u32;
            Extension::To(Life {
                seconds: LONG_MISS.saturating_sub(older_by).max(miss.life.seconds),
                ..long
            })
        }
        Some(_) => Extension::None,
        None => read_name(namespace).map_or(Extension::None, |name| {
            Extension::Needs(question.about(name, Names::Cluster))
        }),
    }
}

fn is_sure_miss(fetched: &Fetched) -> bool {
    fetched.is_sure
        && fetched.reply.code() == ResponseCode::NXDomain
        && !fetched.reply.has_answers()
}
