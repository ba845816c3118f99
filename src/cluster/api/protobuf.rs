//! The API's objects in protobuf, which the API server encodes several times as fast as JSON.
//!
//! The field numbers are those of `generated.proto` in k8s.io/api and k8s.io/apimachinery.

use serde_json::Value;

use crate::cluster::schema::{
    Conditions, ENDPOINT_NAMES, Endpoint, EndpointSlice, ListMetadata, MESH, Metadata,
    PUBLISH_UNREADY, Port, Reference, SERVICE_LABEL, SHARE, Service, Status, Text, UNREADY_NAMES,
};

/// An envelope begins with this, and has the object in this field.
pub const MAGIC: &[u8] = b"k8s\0";
pub const ENVELOPE_CONTENT: u64 = 2;

type Result<T> = std::result::Result<T, String>;

/// The start of a field.
pub enum Head {
    Number(u64),
    /// This many bytes follow.
    Bytes(usize),
}

/// One field's value. The schema says which of the two counts.
#[derive(Clone, Copy)]
struct Field<'a> {
    number: u64,
    bytes: &'a [u8],
}

/// Takes a field's number and start off the input. `None` if the input ends before that.
pub fn head(input: &mut &[u8]) -> Result<Option<(u64, Head)>> {
    let Some(key) = varint(input)? else {
        return Ok(None);
    };
    let head = match key & 7 {
        0 => varint(input)?.map(Head::Number),
        1 => Some(Head::Bytes(8)),
        2 => varint(input)?.map(|len| Head::Bytes(len.try_into().unwrap_or(usize::MAX))),
        5 => Some(Head::Bytes(4)),
        other => return Err(format!("protobuf has no wire type {other}")),
    };
    Ok(head.map(|head| (key >> 3, head)))
}

fn varint(input: &mut &[u8]) -> Result<Option<u64>> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let Some(byte) = input.split_off_first() else {
            return Ok(None);
        };
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(Some(value));
        }
    }
    Err("a number in its protobuf is too long".into())
}

/// Reads a message into a new `T`, field by field.
fn read<'a, T: Default>(
    mut message: &'a [u8],
    mut each: impl FnMut(&mut T, u64, Field<'a>) -> Result<()>,
) -> Result<T> {
    const CUT_SHORT: &str = "its protobuf is cut short";
    let mut whole = T::default();
    while !message.is_empty() {
        let (tag, head) = head(&mut message)?.ok_or(CUT_SHORT)?;
        let (number, bytes) = match head {
            Head::Number(number) => (number, &[][..]),
            Head::Bytes(len) => (0, message.split_off(..len).ok_or(CUT_SHORT)?),
        };
        each(&mut whole, tag, Field { number, bytes })?;
    }
    Ok(whole)
}

impl<'a> Field<'a> {
    fn text(self) -> Result<Text<'a>> {
        let text = str::from_utf8(self.bytes).map_err(|_| "it has text that is not UTF-8")?;
        Ok(Text(text.into()))
    }

    /// Where JSON leaves an empty string out, protobuf sends it.
    fn optional(self) -> Result<Option<Text<'a>>> {
        Ok(Some(self.text()?).filter(|text| !text.is_empty()))
    }
}

/// The last field with this number, or nothing.
fn only(message: &[u8], wanted: u64) -> Result<Field<'_>> {
    let found = read(message, |found: &mut Option<_>, tag, field| {
        *found = if tag == wanted { Some(field) } else { *found };
        Ok(())
    })?;
    Ok(found.unwrap_or(Field {
        number: 0,
        bytes: &[],
    }))
}

/// The object in an envelope.
pub fn unwrap(envelope: &[u8]) -> Result<&[u8]> {
    let fields = envelope.strip_prefix(MAGIC);
    Ok(only(
        fields.ok_or("it is not Kubernetes's protobuf")?,
        ENVELOPE_CONTENT,
    )?
    .bytes)
}

/// A watch event's type and object.
pub fn event(message: &[u8]) -> Result<(Text<'_>, &[u8])> {
    let envelope = only(only(message, 2)?.bytes, 1)?.bytes;
    Ok((only(message, 1)?.text()?, unwrap(envelope)?))
}

pub fn status(message: &[u8]) -> Result<Status> {
    Ok(Status {
        message: only(message, 3)?.text()?.to_string(),
        code: only(message, 6)?.number.try_into().unwrap_or_default(),
        ..Status::default()
    })
}

pub fn list_metadata(message: &[u8]) -> Result<ListMetadata> {
    Ok(ListMetadata {
        resource_version: only(message, 2)?.text()?.to_string(),
        r#continue: Some(only(message, 3)?.text()?.to_string()),
    })
}

/// The metadata of an object of any kind.
pub fn metadata_of(object: &[u8]) -> Result<Metadata<'_>> {
    metadata(only(object, 1)?.bytes)
}

fn metadata(message: &[u8]) -> Result<Metadata<'_>> {
    read(message, |it: &mut Metadata, tag, field| {
        match tag {
            1 => it.name = field.text()?,
            3 => it.namespace = field.optional()?,
            6 => it.resource_version = field.optional()?,
            11 if only(field.bytes, 1)?.bytes == SERVICE_LABEL.as_bytes() => {
                it.labels.get_or_insert_default().service = only(field.bytes, 2)?.optional()?;
            }
            12 => {
                let all = it.annotations.get_or_insert_default();
                let annotation = match &*only(field.bytes, 1)?.text()? {
                    PUBLISH_UNREADY => &mut all.publish_unready,
                    UNREADY_NAMES => &mut all.unready_names,
                    ENDPOINT_NAMES => &mut all.endpoint_names,
                    MESH => &mut all.mesh,
                    SHARE => &mut all.share,
                    _ => return Ok(()),
                };
                *annotation = Some(Value::from(String::from_utf8_lossy(
                    only(field.bytes, 2)?.bytes,
                )));
            }
            _ => {}
        }
        Ok(())
    })
}

pub fn service(message: &[u8]) -> Result<Service<'_>> {
    let mut service: Service = read(only(message, 2)?.bytes, |it: &mut Service, tag, field| {
        let spec = &mut it.spec;
        match tag {
            1 => spec.ports.add(port(field.bytes)?)?,
            3 => spec.cluster_ip = field.optional()?,
            4 => spec.r#type = field.optional()?,
            10 => spec.external_name = field.optional()?,
            13 => spec.publish_not_ready_addresses = Some(field.number != 0),
            18 => spec.cluster_ips.add(field.text()?)?,
            19 => spec.ip_families.add(field.text()?)?,
            _ => {}
        }
        Ok(())
    })?;
    service.metadata = metadata_of(message)?;
    Ok(service)
}

pub fn slice(message: &[u8]) -> Result<EndpointSlice<'_>> {
    read(message, |it: &mut EndpointSlice, tag, field| {
        match tag {
            1 => it.metadata = metadata(field.bytes)?,
            2 => it.endpoints.add(endpoint(field.bytes)?)?,
            3 => it.ports.add(port(field.bytes)?)?,
            4 => it.address_type = field.optional()?,
            _ => {}
        }
        Ok(())
    })
}

fn endpoint(message: &[u8]) -> Result<Endpoint<'_>> {
    read(message, |it: &mut Endpoint, tag, field| {
        match tag {
            1 => it.addresses.add(field.text()?)?,
            2 => it.conditions = Some(conditions(field.bytes)?),
            3 => it.hostname = field.optional()?,
            4 => it.target_ref = Some(reference(field.bytes)?),
            6 => it.node_name = field.optional()?,
            7 => it.zone = field.optional()?,
            _ => {}
        }
        Ok(())
    })
}

fn conditions(message: &[u8]) -> Result<Conditions> {
    read(message, |it: &mut Conditions, tag, field| {
        if tag == 1 {
            it.ready = Some(field.number != 0);
        }
        Ok(())
    })
}

fn reference(message: &[u8]) -> Result<Reference<'_>> {
    read(message, |it: &mut Reference, tag, field| {
        match tag {
            1 => it.kind = field.optional()?,
            3 => it.name = field.optional()?,
            _ => {}
        }
        Ok(())
    })
}

/// A Service's port and a slice's number these fields alike.
fn port(message: &[u8]) -> Result<Port<'_>> {
    read(message, |it: &mut Port, tag, field| {
        match tag {
            1 => it.name = field.optional()?,
            2 => it.protocol = field.optional()?,
            3 => it.port = Some(field.number.cast_signed()),
            _ => {}
        }
        Ok(())
    })
}
