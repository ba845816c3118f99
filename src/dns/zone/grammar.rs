//! The forms of the names at and below a Service.

use hickory_proto::rr::Name;

/// What the labels before a Service's own name stand for.
#[derive(Clone, Debug, PartialEq)]
pub enum Below<'a> {
    Nothing,
    /// Any of an endpoint's labels.
    Pod(&'a str),
    /// `_tcp`, which exists only for the names below it.
    Protocol(&'a str),
    /// `_http._tcp`
    Port {
        name: &'a str,
        protocol: &'a str,
    },
    /// `<zone>.pin._zone`
    OnlyZone(String),
    /// `<zone>.prefer._zone`
    PreferredZone(String),
    SameZone,
    SameNode,
}

/// What doctor lists for a name that [`Below::parse`] does not accept.
pub const FORMS_BESIDE_POD: &str =
    "_PORT._PROTOCOL, same.node, same.zone, ZONE.pin._zone and ZONE.prefer._zone";

impl<'a> Below<'a> {
    /// `None` if podnamed has no name of this form.
    pub fn parse(labels: &[&'a str]) -> Option<Self> {
        Some(match *labels {
            [] => Self::Nothing,
            [label] => match label.strip_prefix('_') {
                Some(protocol) => Self::Protocol(protocol),
                None => Self::Pod(label),
            },
            [name, protocol]
                if let Some(name) = name.strip_prefix('_')
                    && let Some(protocol) = protocol.strip_prefix('_') =>
            {
                Self::Port { name, protocol }
            }
            ["same", "zone"] => Self::SameZone,
            ["same", "node"] => Self::SameNode,
            [ref zone @ .., "pin", "_zone"] if !zone.is_empty() => Self::OnlyZone(zone.join(".")),
            [ref zone @ .., "prefer", "_zone"] if !zone.is_empty() => {
                Self::PreferredZone(zone.join("."))
            }
            _ => return None,
        })
    }
}

/// Whether `name` is `domain` or below it. Both must be in lower case.
pub(super) fn is_in(domain: &Name, name: &Name) -> bool {
    let mut labels = name.iter().rev();
    (domain.iter().rev()).all(|label| labels.next() == Some(label))
}

/// The labels of `name` before `domain`. Both must be in lower case.
pub fn labels_below<'a>(domain: &Name, name: &'a Name) -> Option<Vec<&'a str>> {
    let below = is_in(domain, name).then(|| name.iter().len() - domain.iter().len())?;
    // A label that is not text matches nothing, like any other unknown one.
    let text = |label| str::from_utf8(label).unwrap_or("\u{fffd}");
    Some(name.iter().take(below).map(text).collect())
}
