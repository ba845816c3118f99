//! One Service and its slices, and the memory that they take.

use std::iter::Sum;
use std::ops::{Add, Sub};
use std::sync::Arc;

use crate::dns::zone::{Id, Kind, Objects, Slice, Spec};

// What the store and the zone spend beside an object's own text, the allocator's share included.
const BYTES_FOR_A_SERVICE: usize = 400;
const BYTES_FOR_A_SLICE: usize = 200;
const BYTES_FOR_CONTENT: usize = 128;
const BYTES_FOR_AN_ADDRESS: usize = 72;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub endpoints: usize,
    pub bytes: usize,
}

/// The Service or its slices may arrive first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub spec: Option<Measured<Spec>>,
    /// By id, so that the order of events leaves no trace.
    pub slices: Vec<(Id, Measured<Slice>)>,
}

#[derive(Debug, PartialEq)]
pub struct Measured<T> {
    size: Size,
    /// `None` once the Service has been dropped.
    pub content: Option<Arc<T>>,
}

impl Group {
    /// The memory for the objects' names, which stay even after the Service has been dropped.
    pub fn overhead(&self, service: &Id) -> Size {
        let text = |id: &Id| id.namespace().len() + id.name().len();
        let slices = self
            .slices
            .iter()
            .map(|(id, _)| BYTES_FOR_A_SLICE + text(id));
        match *self == Self::default() {
            true => Size::default(),
            false => Size::bytes(BYTES_FOR_A_SERVICE + text(service) + slices.sum::<usize>()),
        }
    }

    pub fn loaded_size(&self) -> Size {
        self.parts()
            .filter_map(|(size, is_loaded)| is_loaded.then_some(size))
            .sum()
    }

    pub fn dropped_size(&self) -> Size {
        self.parts()
            .filter_map(|(size, is_loaded)| (!is_loaded).then_some(size))
            .sum()
    }

    pub fn is_dropped(&self) -> bool {
        self.parts().any(|(_, is_loaded)| !is_loaded)
    }

    fn parts(&self) -> impl Iterator<Item = (Size, bool)> {
        let spec = self.spec.iter().map(|it| (it.size, it.content.is_some()));
        spec.chain((self.slices.iter()).map(|(_, it)| (it.size, it.content.is_some())))
    }

    /// The slices go first, so that a Service which then loses them all is whole again.
    pub fn drop_contents(&mut self) {
        if self.loaded_slices().next().is_none()
            && let Some(spec) = &mut self.spec
        {
            spec.content = None;
        }
        for (_, slice) in &mut self.slices {
            slice.content = None;
        }
    }

    pub fn loaded_spec(&self) -> Option<&Arc<Spec>> {
        self.spec.as_ref()?.content.as_ref()
    }

    pub fn loaded_slices(&self) -> impl Iterator<Item = (&Id, &Arc<Slice>)> {
        (self.slices.iter()).filter_map(|(id, slice)| Some((id, slice.content.as_ref()?)))
    }

    pub fn loaded_slice(&self, id: &Id) -> Option<&Arc<Slice>> {
        self.slices[self.position(id).ok()?].1.content.as_ref()
    }

    pub fn set_slice(&mut self, id: Id, slice: Option<Measured<Slice>>) {
        match (self.position(&id), slice) {
            (Ok(at), Some(slice)) => self.slices[at].1 = slice,
            (Ok(at), None) => _ = self.slices.remove(at),
            (Err(at), Some(slice)) => {
                self.slices.reserve_exact(1);
                self.slices.insert(at, (id, slice));
            }
            (Err(_), None) => {}
        }
        self.slices.shrink_to_fit();
    }

    fn position(&self, id: &Id) -> Result<usize, usize> {
        self.slices.binary_search_by(|(other, _)| other.cmp(id))
    }

    /// `None` unless the Service exists and has not been dropped.
    pub fn objects(&self) -> Option<Objects> {
        Some(Objects {
            spec: self.loaded_spec().filter(|_| !self.is_dropped())?.clone(),
            slices: self
                .loaded_slices()
                .map(|(_, slice)| slice.clone())
                .collect(),
        })
    }
}

impl Measured<Spec> {
    pub fn spec(spec: Arc<Spec>) -> Self {
        let kind = match &spec.kind {
            Kind::ClusterIp(addresses) => addresses.len() * BYTES_FOR_AN_ADDRESS,
            Kind::ExternalName(name) => BYTES_FOR_CONTENT + 2 * name.len(),
            Kind::Headless | Kind::ExternalAddress(_) => 0,
        };
        let share = (spec.share.as_ref()).map_or(0, |it| BYTES_FOR_CONTENT + it.as_str().len());
        Self {
            size: Size::bytes(BYTES_FOR_CONTENT + kind + share + spec.ports.heap_size()),
            content: Some(spec),
        }
    }
}

impl Measured<Slice> {
    pub fn slice(slice: Arc<Slice>, keep_content: bool) -> Self {
        let endpoints = slice.len();
        let bytes = BYTES_FOR_CONTENT + slice.heap_size() + endpoints * BYTES_FOR_AN_ADDRESS;
        Self {
            size: Size { endpoints, bytes },
            content: keep_content.then_some(slice),
        }
    }
}

impl<T> Clone for Measured<T> {
    fn clone(&self) -> Self {
        Self {
            size: self.size,
            content: self.content.clone(),
        }
    }
}

impl Size {
    pub fn bytes(bytes: usize) -> Self {
        let endpoints = 0;
        Self { endpoints, bytes }
    }

    pub fn fits(self, limit: Self) -> bool {
        self.endpoints <= limit.endpoints && self.bytes <= limit.bytes
    }

    pub fn less_a_tenth(self) -> Self {
        Self {
            endpoints: self.endpoints - self.endpoints / 10,
            bytes: self.bytes - self.bytes / 10,
        }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            endpoints: self.endpoints + other.endpoints,
            bytes: self.bytes + other.bytes,
        }
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            endpoints: self.endpoints.saturating_sub(other.endpoints),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}
