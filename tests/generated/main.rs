//! The files, and the tables in the docs, that follow from the Rust definitions. Each test fails
//! when its file has drifted, and `REGENERATE=1 cargo test --test generated` writes them anew.

mod schema;
mod tables;

use std::path::{Path, PathBuf};
use std::{env, fs};

fn path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(file)
}

fn read(file: &str) -> String {
    fs::read_to_string(path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
}

#[track_caller]
fn assert_current(file: &str, text: &str) {
    if env::var_os("REGENERATE").is_some() {
        fs::write(path(file), text).unwrap();
    }
    let old = read(file);
    let difference = old.lines().zip(text.lines()).find(|(old, new)| old != new);
    assert!(
        old == text,
        "{file} has drifted; run `REGENERATE=1 cargo test --test generated`\n{difference:#?}"
    );
}

/// A page's generated table lies between two comments.
#[track_caller]
fn assert_table_current(page: &str, table: &str) {
    const START: &str = "<!-- Generated from src/config/table.rs: see CONTRIBUTING.md. -->\n";
    const END: &str = "<!-- End of the generated table. -->\n";
    let old = read(page);
    let (before, rest) = old.split_once(START).expect(START);
    let (_, after) = rest.split_once(END).expect(END);
    assert_current(page, &format!("{before}{START}\n{table}\n{END}{after}"));
}

#[test]
fn the_charts_schema() {
    let values = serde_saphyr::from_str(&read("manifests/chart/values.yaml")).unwrap();
    let schema = format!("{:#}\n", schema::of_chart(&values));
    assert_current("manifests/chart/values.schema.json", &schema);
}

#[test]
fn the_table_of_options() {
    assert_table_current("docs/reference/settings.md", &tables::options());
}

#[test]
fn the_table_of_each_parts_settings() {
    assert_table_current("docs/reference/chart.md", &tables::parts());
}
