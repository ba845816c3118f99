//! The settings that a relay has sent, kept in the state folder for a start while it is down.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::input::{self, Error, MIB};
use super::layers::Layers;

const FILE_NAME: &str = "settings.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Relayed {
    pub latest: Layers,
    /// The same, with the earlier value in place of each wrong one.
    pub last_good: Layers,
}

impl Relayed {
    pub(super) fn load(dir: &Path) -> Result<Option<Self>, Error> {
        let path = dir.join(FILE_NAME);
        if !path.exists() {
            return Ok(None);
        }
        let text = input::read(&path, MIB)?;
        serde_json::from_str(&text).map_err(|error| Error(format!("it is damaged: {error}")))
    }

    /// A reader sees the old file or the new one, whole.
    pub(super) fn save(&self, dir: &Path) -> io::Result<()> {
        let (path, unfinished) = (dir.join(FILE_NAME), dir.join("settings.new"));
        fs::create_dir_all(dir)?;
        let mut file = File::create(&unfinished)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_all()?;
        fs::rename(unfinished, path)
    }
}
