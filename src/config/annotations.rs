//! Which setting an annotation `podnamed/<key>` of a pod or a Namespace stands for.

use super::layers::Layer;
use super::table::{ANNOTATION_PREFIX, Setting};

/// These keys are not settings: `inject` and the admission of the pod use them.
pub const RESERVED: [&str; 10] = [
    "inject",
    "wiring",
    "original",
    "workload",
    "skipped",
    "certificates",
    "cpu-request",
    "cpu-limit",
    "memory-request",
    "memory-limit",
];

pub const ONLY: &str = "podnamed/only";

/// A slip of the finger must not turn the allow-list off.
pub(super) fn is_like_only(name: &str) -> bool {
    strsim::osa_distance(name.to_ascii_lowercase().trim(), ONLY) <= 1
}

/// `None` for an annotation that is not meant as a setting.
pub(super) fn setting(layer: Layer, name: &str) -> Result<Option<&'static Setting>, String> {
    let Some(key) = name.strip_prefix(ANNOTATION_PREFIX) else {
        return Ok(None);
    };
    let name = layer.place_of(&key.escape_debug().to_string());
    match (RESERVED.contains(&key), layer) {
        (true, Layer::Pod) => return Ok(None),
        (true, _) if key == "inject" => {
            return Err(format!("{name} has no effect; make it a label"));
        }
        (true, _) => return Err(format!("{name} has no effect; put it on the pods")),
        (false, _) => {}
    }
    let Some(setting) = Setting::named(key) else {
        let resembles = |reserved: &&str| strsim::osa_distance(key, reserved) <= 2;
        let meant = (RESERVED.into_iter().find(resembles))
            .or_else(|| Setting::nearest(key).map(|setting| setting.key));
        return Err(match meant {
            Some(meant) => {
                format!("{name} is not a setting; did you mean {ANNOTATION_PREFIX}{meant}?")
            }
            None => format!("{name} is not a setting; remove it"),
        });
    };
    match setting.why_not_an_annotation() {
        Some(why) => Err(format!(
            "{name} is not allowed, since {why}; give --{key} to `inject`, or set it in the chart"
        )),
        None => Ok(Some(setting)),
    }
}
