//! Follows a zone's directives, and gives each record its name and its TTL.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use hickory_proto::rr::{Name, RecordType};

use super::lexer::{self, Entry, Lexer, Word};
use super::types::Type;
use super::{Reader, data, generate, print};
use crate::config::{input, parse};
use crate::dns::rules::{FileZone, as_written};

/// For all files together. A reload holds the old zones and the new.
const MAX_MEMORY: usize = 5 << 20;
// What `$INCLUDE` and `$GENERATE` may make of one zone, counting what is repeated or left out.
const MAX_TEXT: usize = 16 << 20;
const MAX_RECORDS: usize = 100_000;
const MAX_FILES: usize = 1000;
const MAX_INCLUDE_DEPTH: usize = 8;
const NAMES_IN_A_NOTE: usize = 10;

/// One pass through a zone's files.
pub(super) struct Pass<'a> {
    reader: &'a Reader,
    /// Without one, the pass only looks for the name of the SOA record.
    pub zone: Option<FileZone>,
    pub soa_name: Option<Name>,
    origin_by_file_name: Option<Name>,
    /// From `$TTL`.
    default_ttl: Option<u32>,
    last_ttl: Option<u32>,
    text_len: usize,
    records: usize,
    pub included: Vec<PathBuf>,
    /// For each reason, how many records, and the first few of their names.
    left_out: BTreeMap<String, (usize, Vec<String>)>,
}

/// What an entry takes from those before it in its own file.
struct Place {
    origin: Option<Name>,
    owner: Option<Name>,
    /// The types that `owner` has been given in a row, each with its first TTL.
    ttls: HashMap<u16, u32>,
    depth: usize,
}

impl<'a> Pass<'a> {
    pub fn run(
        reader: &'a Reader,
        zone: Option<FileZone>,
        origin: Option<Name>,
        path: &Path,
        text: &str,
    ) -> Result<Self, String> {
        let mut pass = Self {
            reader,
            zone,
            soa_name: None,
            origin_by_file_name: origin_in_name(path),
            default_ttl: None,
            last_ttl: None,
            text_len: 0,
            records: 0,
            included: Vec::new(),
            left_out: BTreeMap::new(),
        };
        let place = Place {
            origin,
            owner: None,
            ttls: HashMap::new(),
            depth: 0,
        };
        pass.file(path, text, place).map(|()| pass)
    }

    fn file(&mut self, path: &Path, text: &str, mut place: Place) -> Result<(), String> {
        self.text_len += text.len();
        let mut lexer = Lexer::new(text);
        let mut read_all = || {
            while (self.zone.is_some() || self.soa_name.is_none())
                && let Some(entry) = lexer.next_entry()?
            {
                match entry.words.split_first() {
                    Some((first, rest)) if first.raw.starts_with('$') => {
                        self.directive(first.raw, rest, path, &mut place)?;
                    }
                    Some((first, _)) if first.raw.starts_with(['#', '/']) => self
                        .record(&entry, &mut place)
                        .or(Err("in a zone file, a comment begins with `;`"))?,
                    _ => self.record(&entry, &mut place)?,
                }
                self.check_limits()?;
            }
            Ok(())
        };
        read_all().map_err(|why: String| {
            let line = text.lines().nth(lexer.entry_line - 1).unwrap_or_default();
            input::Error::in_line(lexer.entry_line, line, &why).0
        })
    }

    fn check_limits(&self) -> Result<(), String> {
        let memory = self.reader.memory + self.zone.as_ref().map_or(0, FileZone::memory);
        let why = if memory > MAX_MEMORY {
            format!(
                "the zone files need over {} MiB, which is about 20,000 records",
                MAX_MEMORY >> 20
            )
        } else if self.text_len > MAX_TEXT {
            format!("the zone comes to over {} MiB of text", MAX_TEXT >> 20)
        } else if self.records > MAX_RECORDS {
            format!("the zone comes to over {MAX_RECORDS} records")
        } else if self.included.len() > MAX_FILES {
            format!("the zone includes over {MAX_FILES} files")
        } else {
            return Ok(());
        };
        Err(format!(
            "{why}; serve so large a zone elsewhere, and give it a --route"
        ))
    }

    /// Before its first `$ORIGIN`, a file's names lie in the zone.
    fn origin(&self, place: &Place) -> Option<Name> {
        (place.origin.clone()).or_else(|| Some(self.zone.as_ref()?.origin.clone()))
    }

    fn directive(
        &mut self,
        directive: &str,
        words: &[Word],
        path: &Path,
        place: &mut Place,
    ) -> Result<(), String> {
        // The first `$ORIGIN` often lacks its final dot.
        let origin = (place.origin.clone().or(self.soa_name.clone())).unwrap_or_else(Name::root);
        match (directive.to_ascii_uppercase().as_str(), words) {
            ("$TTL", [word]) => self.default_ttl = Some(ttl(word.raw)?),
            ("$ORIGIN", [name]) => {
                place.origin = Some(name.name(Some(&origin))?);
                place.ttls.clear();
            }
            // BIND notes in it when it wrote the file.
            ("$DATE", [_]) => {}
            ("$INCLUDE", _) if place.depth == MAX_INCLUDE_DEPTH => {
                return Err("the files include each other; remove one $INCLUDE".into());
            }
            ("$INCLUDE", [file, name @ ..]) if name.len() <= 1 => {
                let mut inner = place.inner();
                if let [name] = name {
                    inner.origin = Some(name.name(Some(&origin))?);
                }
                let path = path.parent().unwrap_or(path).join(file.unquoted());
                self.included.push(path.clone());
                ((self.reader.read)(&path).map_err(|error| error.0))
                    .and_then(|text| self.file(&path, &text, inner))
                    .map_err(|why| format!("{path:?}: {why}"))?;
            }
            ("$GENERATE", _) if self.zone.is_none() => {}
            ("$GENERATE", _) => {
                for text in generate::records(words)? {
                    let text = text?;
                    self.text_len += text.len();
                    let entry = Lexer::new(&text).next_entry()?.unwrap_or_default();
                    self.record(&entry, &mut place.inner())?;
                    self.check_limits()?;
                }
            }
            _ => {
                return Err("write `$ORIGIN NAME`, `$TTL TIME`, `$INCLUDE FILE [NAME]` or `$GENERATE RANGE RECORD`".into());
            }
        }
        Ok(())
    }

    fn record(&mut self, entry: &Entry, place: &mut Place) -> Result<(), String> {
        self.records += 1;
        let mut words = entry.words.as_slice();
        let name = (!entry.is_indented)
            .then(|| words.split_off_first())
            .flatten();
        let (given_ttl, kind) = ttl_and_type(&mut words)?;
        let served = Type::named(&kind)?;
        let is_soa =
            (served.as_ref()).is_some_and(|it| RecordType::from(it.number) == RecordType::SOA);
        let origin = self.origin(place);
        if let Some(name) = name {
            let owner = self.owner(name, origin.as_ref(), is_soa)?;
            if owner != place.owner {
                place.ttls.clear();
            }
            place.owner = owner;
        }
        let Some(owner) = place.owner.clone() else {
            return match (origin, is_soa) {
                (Some(_), _) => {
                    Err("the first record needs a name, with no space before it".into())
                }
                (None, true) => Err(lexer::NO_ORIGIN.into()),
                (None, false) => Ok(()),
            };
        };
        if is_soa {
            self.soa_name.get_or_insert_with(|| owner.clone());
        }
        let Some(zone) = &mut self.zone else {
            return Ok(());
        };
        self.last_ttl = given_ttl.or(self.last_ttl);
        if !zone.origin.zone_of(&owner) {
            let what = format!("records outside the zone {}", as_written(&zone.origin));
            self.leave_out(what, &owner);
            return Ok(());
        }
        if let Some(served) = served {
            let bytes = data::parse(&served, words, origin.as_ref())?;
            let ttl = given_ttl.or(self.default_ttl).or(self.last_ttl);
            // Before RFC 2308 brought $TTL, the SOA record's last field had its job.
            if let (None, true, Some(&minimum)) = (ttl, is_soa, bytes.last_chunk()) {
                self.default_ttl = Some(within_range(u32::from_be_bytes(minimum)));
            }
            let ttl = ttl.or(self.default_ttl);
            let ttl = ttl.ok_or("this record has no TTL; begin the file with `$TTL 300`")?;
            // A set has one TTL (RFC 2181 §5.2): the first in the last run of lines that add to it.
            let ttl = *place.ttls.entry(served.number).or_insert(ttl);
            self.last_ttl = Some(ttl);
            zone.add(owner, served.number.into(), ttl, bytes)?;
        } else {
            // The names of NSEC3 records are no part of the zone (RFC 5155 §7.2.8).
            if !["NSEC3", "RRSIG"].contains(&&*kind) {
                zone.add_name(owner.clone());
            }
            self.leave_out(format!("{kind} records"), &owner);
        }
        Ok(())
    }

    /// `None` while the zone's name is not known, and the record's depends on it.
    fn owner(
        &self,
        word: &Word,
        origin: Option<&Name>,
        is_soa: bool,
    ) -> Result<Option<Name>, String> {
        let in_full = || word.name(Some(&Name::root()));
        let name = match origin {
            None if word.raw == "@" => self.origin_by_file_name.clone(),
            // Cloudflare writes the name of the SOA record without its final dot.
            None if is_soa => Some(in_full()?),
            Some(origin) if is_soa && word.raw != "@" && in_full()? == *origin => {
                Some(origin.clone())
            }
            None => word.name(None).ok(),
            origin => Some(word.name(origin)?),
        };
        Ok(name.map(|name| name.to_lowercase()))
    }

    pub fn notes(&self, path: &Path) -> impl Iterator<Item = String> {
        self.left_out.iter().map(move |(what, (count, names))| {
            let note = format!(
                "{path:?}: podnamed does not serve {what}: {}",
                names.join(" ")
            );
            match *count > names.len() {
                true => format!("{note} ({count} in all)"),
                false => note,
            }
        })
    }

    pub fn leave_out(&mut self, what: String, owner: &Name) {
        let (count, names) = self.left_out.entry(what).or_default();
        *count += 1;
        if names.len() < NAMES_IN_A_NOTE && !names.contains(&print::name(owner)) {
            names.push(print::name(owner));
        }
    }
}

impl Place {
    /// Where the entries of an `$INCLUDE` or a `$GENERATE` begin.
    fn inner(&self) -> Self {
        Self {
            origin: self.origin.clone(),
            owner: self.owner.clone(),
            ttls: HashMap::new(),
            depth: self.depth + 1,
        }
    }
}

/// Takes them off the words. The type is in upper case.
fn ttl_and_type(words: &mut &[Word]) -> Result<(Option<u32>, String), String> {
    const FORM: &str = "write `NAME [TTL] [IN] TYPE DATA`";
    let mut given = None;
    loop {
        let word = words.split_off_first().ok_or(FORM)?.raw;
        let upper = word.to_ascii_uppercase();
        match upper.as_str() {
            "IN" | "CLASS1" => {}
            "CH" | "HS" | "CHAOS" => return Err("podnamed serves only the class IN".into()),
            _ if given.is_none() && word.starts_with(|it: char| it.is_ascii_digit()) => {
                given = Some(ttl(word).map_err(|why| format!("{why}, nor a type; {FORM}"))?);
            }
            _ => return Ok((given, upper)),
        }
    }
}

fn ttl(text: &str) -> Result<u32, String> {
    data::seconds(text).map(within_range)
}

/// A TTL with its top bit set counts as 0 (RFC 2181 §8).
fn within_range(ttl: u32) -> u32 {
    if ttl > i32::MAX as u32 { 0 } else { ttl }
}

/// BIND's own settings name each zone, so its file often does not, except by its file name.
fn origin_in_name(path: &Path) -> Option<Name> {
    let file = path.file_name()?.to_str()?;
    let name = (file.strip_prefix("db."))
        .or_else(|| file.strip_suffix(".zone"))
        .or_else(|| file.strip_suffix(".db"))?;
    // `db.local`, `forward.zone` and `db.10.0.0` are not named after their zones.
    let (_, last) = name.rsplit_once('.')?;
    let is_domain =
        last.bytes().all(|it| it.is_ascii_alphabetic()) && !["zone", "db"].contains(&last);
    parse::name(name).ok().filter(|_| is_domain)
}
