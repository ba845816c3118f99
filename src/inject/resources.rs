//! Amounts of CPU and memory, and the requests and limits that the user asks for by flag or annotation.

use serde_json::Value;

use crate::config::input::MIB;
use crate::config::{ANNOTATION_PREFIX, parse};

pub(super) const KIB: u64 = 1 << 10;
/// With a lower limit the sidecar could not even start.
pub(super) const LEAST_BYTES: u64 = 16 * MIB;

/// CPU is counted in millicores, and memory in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Resource {
    Cpu,
    Memory,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Resources {
    cpu: Range,
    memory: Range,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Range {
    pub request: Option<u64>,
    pub limit: Option<u64>,
}

impl Resource {
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    /// Its amount in a map such as a container's `limits`. As for Kubernetes, zero is none.
    pub fn among(self, amounts: &Value) -> Option<u64> {
        let amount = self.count(number(&amounts[self.name()])?);
        (amount > 0).then_some(amount)
    }

    pub fn write(self, amount: u64) -> String {
        match self {
            Self::Cpu => format!("{amount}m"),
            Self::Memory if amount.is_multiple_of(MIB) => format!("{}Mi", amount / MIB),
            Self::Memory if amount.is_multiple_of(KIB) && !amount.is_multiple_of(1000) => {
                format!("{}Ki", amount / KIB)
            }
            Self::Memory => amount.to_string(),
        }
    }

    fn count(self, number: f64) -> u64 {
        match self {
            Self::Cpu => (number * 1e3).round() as u64,
            Self::Memory => number.round() as u64,
        }
    }
}

pub(super) fn number(quantity: &Value) -> Option<f64> {
    (quantity.as_f64()).or_else(|| parse::quantity(quantity.as_str()?.trim()))
}

impl Resources {
    /// Takes what `find` has for `cpu-request` and the like. An error names the key after `prefix`.
    pub fn parse<'a>(prefix: &str, find: impl Fn(&str) -> Option<&'a str>) -> Result<Self, String> {
        let range = |resource: Resource| {
            let name = resource.name();
            let [request, limit] = ["request", "limit"].map(|side| {
                let key = format!("{name}-{side}");
                let parse = |text: &str| {
                    plausible(resource, text.trim())
                        .map_err(|why| format!("{prefix}{key} = {text:?}: {why}"))
                };
                find(&key).map(parse).transpose()
            });
            match (request?, limit?) {
                (Some(request), Some(limit)) if request > limit => Err(format!(
                    "{prefix}{name}-request is above {name}-limit; lower it, or raise the limit"
                )),
                (request, limit) => Ok(Range { request, limit }),
            }
        };
        let (cpu, memory) = (range(Resource::Cpu)?, range(Resource::Memory)?);
        if memory.limit.is_some_and(|limit| limit < LEAST_BYTES) {
            return Err(format!(
                "{prefix}memory-limit is too low for the sidecar to start; give it {} or more",
                Resource::Memory.write(LEAST_BYTES)
            ));
        }
        Ok(Self { cpu, memory })
    }

    pub(super) fn of_annotations(annotations: &Value) -> Result<Self, String> {
        let find = |key: &str| annotations[format!("{ANNOTATION_PREFIX}{key}")].as_str();
        Self::parse(&format!("the annotation {ANNOTATION_PREFIX}"), find)
    }

    pub(super) fn of(self, resource: Resource) -> Range {
        match resource {
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
        }
    }

    pub(super) fn or(self, defaults: Self) -> Self {
        Self {
            cpu: self.cpu.or(defaults.cpu),
            memory: self.memory.or(defaults.memory),
        }
    }

    /// What [`Self::parse`] reads back.
    pub(super) fn flags(self) -> impl Iterator<Item = (String, String)> {
        Resource::ALL.into_iter().flat_map(move |resource| {
            let Range { request, limit } = self.of(resource);
            let sides = [("request", request), ("limit", limit)].into_iter();
            sides.filter_map(move |(side, amount)| {
                Some((
                    format!("{}-{side}", resource.name()),
                    resource.write(amount?),
                ))
            })
        })
    }
}

impl Range {
    /// Fills what is unset from `defaults`, adjusted so that no request is above its limit.
    pub fn or(self, defaults: Self) -> Self {
        let below_limit = |request: u64| request.min(self.limit.unwrap_or(u64::MAX));
        let above_request = |limit: u64| limit.max(self.request.unwrap_or(0));
        Self {
            request: self.request.or(defaults.request.map(below_limit)),
            limit: self.limit.or(defaults.limit.map(above_request)),
        }
    }
}

/// Any other amount is taken for a mistake, such as 64m for 64Mi.
fn plausible(resource: Resource, text: &str) -> Result<u64, &'static str> {
    let (range, advice) = match resource {
        Resource::Cpu => (
            1..=1_000_000,
            "write cores or millicores, such as 0.2 or 200m",
        ),
        Resource::Memory => (MIB..=1 << 40, "write an amount of memory, such as 64Mi"),
    };
    let amount = parse::quantity(text).map(|number| resource.count(number));
    amount.filter(|it| range.contains(it)).ok_or(advice)
}
