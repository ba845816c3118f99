//! What the webhook must know of a pod's Namespace: its annotations and its LimitRanges.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use crate::cluster::api::mirror::{Mirror, Subject, in_namespace};
use crate::config::layers::{self, Values};
use crate::dns::zone::Id;

/// A pod may follow its Namespace more closely than the watch does.
const WAIT_FOR_A_NEW_ONE: Duration = Duration::from_secs(1);

pub struct Namespace {
    /// The error says why its pods are refused.
    pub annotations: Result<Values, String>,
    /// Whether the annotations are only the last known ones, if any.
    pub is_uncertain: bool,
    pub limit_ranges: Vec<Value>,
}

pub struct Namespaces {
    pub all: Mirror,
    pub limit_ranges: Mirror,
}

impl Default for Namespaces {
    fn default() -> Self {
        Self {
            all: Mirror::of(Subject::Namespaces),
            limit_ranges: Mirror::of(Subject::LimitRanges),
        }
    }
}

impl Namespaces {
    /// Whether the watch may be about to bring it.
    pub(super) fn is_awaited(&self, name: &str) -> bool {
        self.all.is_up() && !self.all.objects().contains_key(&Id::new(name, name))
    }

    pub(super) async fn wait_for(&self, name: &str) {
        _ = timeout(
            WAIT_FOR_A_NEW_ONE,
            self.all.until(|_| !self.is_awaited(name)),
        )
        .await;
    }

    /// `is_required` stands for its label `podnamed/required`.
    pub(super) fn get(&self, name: &str, is_required: bool) -> Namespace {
        let kept = self.all.objects().get(&Id::new(name, name)).cloned();
        let is_uncertain = kept.is_none() || !self.all.is_up();
        let annotations = match kept {
            _ if is_uncertain && is_required => Err(
                "the Namespace has podnamed/required, and the webhook cannot read its annotations; \
                 see the webhook's log"
                    .into(),
            ),
            Some(None) => Err(format!(
                "the Namespace's podnamed annotations are too large; keep them under {} KiB",
                layers::MAX_BYTES >> 10
            )),
            Some(Some(annotations)) => Ok(Values::clone(&annotations)),
            None => Ok(Values::new()),
        };
        let all = self.limit_ranges.objects();
        let limit_ranges = in_namespace(&all, name).filter_map(|(id, kept)| {
            let spec: Value = serde_json::from_str(kept.as_ref()?.get("spec")?).ok()?;
            Some(json!({"metadata": {"name": id.name()}, "spec": spec}))
        });
        Namespace {
            annotations,
            is_uncertain: is_uncertain && self.all.has_tried(),
            limit_ranges: limit_ranges.collect(),
        }
    }
}
