//! The sidecar's requests and limits.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::config::ANNOTATION_PREFIX;

const MIB: u64 = 1 << 20;
const DEFAULT_MILLICORES: u64 = 10;
/// The default request. With a lower limit the sidecar and its probe could not even start.
pub(super) const LEAST_BYTES: u64 = 16 * MIB;
/// Any other amount is taken for a mistake.
pub(super) const MILLICORES: RangeInclusive<u64> = 1..=1_000_000;
pub(super) const BYTES: RangeInclusive<u64> = MIB..=1 << 40;

/// Those that were asked for, in millicores and bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Resources {
    cpu: Range,
    memory: Range,
}

#[derive(Clone, Copy, Debug, Default)]
struct Range {
    request: Option<u64>,
    limit: Option<u64>,
}

impl Resources {
    /// Takes what `find` has for `cpu-request` and the like. An error names the key after `prefix`.
    pub fn parse<'a>(prefix: &str, find: impl Fn(&str) -> Option<&'a str>) -> Result<Self, String> {
        let range = |resource: &str, parse: fn(&str) -> Result<u64, &'static str>| {
            let [request, limit] = ["request", "limit"].map(|side| {
                let key = format!("{resource}-{side}");
                let parse = |text: &str| {
                    parse(text.trim()).map_err(|why| format!("{prefix}{key} = {text:?}: {why}"))
                };
                find(&key).map(parse).transpose()
            });
            match (request?, limit?) {
                (Some(request), Some(limit)) if request > limit => Err(format!(
                    "{prefix}{resource}-request is above {resource}-limit; lower it, or raise the limit"
                )),
                (request, limit) => Ok(Range { request, limit }),
            }
        };
        let (cpu, memory) = (range("cpu", millicores)?, range("memory", bytes)?);
        if memory.limit.is_some_and(|limit| limit < LEAST_BYTES) {
            return Err(format!(
                "{prefix}memory-limit is too low for the sidecar to start; give it {} or more",
                mebibytes(LEAST_BYTES)
            ));
        }
        Ok(Self { cpu, memory })
    }

    /// The same, with what a pod's annotations ask for in their place.
    pub(super) fn annotated(self, annotations: &Value) -> Result<Self, String> {
        let find = |key: &str| annotations[format!("{ANNOTATION_PREFIX}{key}")].as_str();
        let own = Self::parse(&format!("the annotation {ANNOTATION_PREFIX}"), find)?;
        Ok(Self {
            cpu: own.cpu.or(self.cpu),
            memory: own.memory.or(self.memory),
        })
    }

    /// The container's `resources`, for a sidecar that may need this many bytes.
    pub(super) fn to_json(self, needed: u64) -> Value {
        let cpu = self.cpu.or(Range {
            request: Some(DEFAULT_MILLICORES),
            limit: None,
        });
        let memory = self.memory.or(Range {
            request: Some(LEAST_BYTES),
            limit: Some(needed),
        });
        let side = |cpu: Option<u64>, memory: Option<u64>| {
            let cpu = cpu.map(|millicores| ("cpu", format!("{millicores}m")));
            let memory = memory.map(|bytes| ("memory", mebibytes(bytes)));
            Value::from_iter(cpu.into_iter().chain(memory))
        };
        json!({
            "requests": side(cpu.request, memory.request),
            "limits": side(cpu.limit, memory.limit),
        })
    }

    pub(super) fn memory_limit(self) -> Option<u64> {
        self.memory.limit
    }
}

impl Range {
    /// Fills what is unset from `defaults`, adjusted so that no request is above its limit.
    fn or(self, defaults: Self) -> Self {
        let below_limit = |request: u64| request.min(self.limit.unwrap_or(u64::MAX));
        let above_request = |limit: u64| limit.max(self.request.unwrap_or(0));
        Self {
            request: self.request.or(defaults.request.map(below_limit)),
            limit: self.limit.or(defaults.limit.map(above_request)),
        }
    }
}

pub(super) fn mebibytes(bytes: u64) -> String {
    match bytes % MIB {
        0 => format!("{}Mi", bytes / MIB),
        _ => bytes.to_string(),
    }
}

fn millicores(text: &str) -> Result<u64, &'static str> {
    quantity(text, &[("m", 1.0), ("", 1e3)])
        .filter(|millicores| MILLICORES.contains(millicores))
        .ok_or("write cores or millicores, such as 0.2 or 200m")
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    const KIB: f64 = 1024.0;
    #[rustfmt::skip]
    let units = [
        ("Ki", KIB), ("Mi", KIB * KIB), ("Gi", KIB * KIB * KIB),
        ("k", 1e3), ("M", 1e6), ("G", 1e9), ("", 1.0),
    ];
    quantity(text, &units)
        .filter(|bytes| BYTES.contains(bytes))
        .ok_or("write an amount of memory, such as 64Mi")
}

fn quantity(text: &str, units: &[(&str, f64)]) -> Option<u64> {
    let (number, unit) =
        (units.iter()).find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))?;
    Some((number.parse::<f64>().ok()? * unit).round() as u64)
}
