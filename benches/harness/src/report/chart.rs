//! Bar charts in SVG: panels side by side, each on a linear scale of its own.

use std::fmt::Write;
use std::fs;

use anyhow::Result;

use super::figure;
use crate::kind::Kind;
use crate::options::Options;

const WIDTH: usize = 860;
const LABELS: usize = 150;
const TOP: usize = 68;
const ROW: usize = 26;
/// Kept free beside the longest bar, for its figure.
const FIGURE: usize = 56;

pub struct Panel {
    pub title: String,
    /// One for each server.
    pub values: Vec<f64>,
}

/// Writes `name`.svg, if `--charts` gave a folder.
pub fn draw(
    name: &str,
    title: &str,
    servers: &[Kind],
    panels: &[Panel],
    options: &Options,
) -> Result<()> {
    let Some(folder) = &options.charts else {
        return Ok(());
    };
    let height = TOP + ROW * servers.len() + 10;
    let mut svg = String::new();
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>{title}</title>
<rect width="{WIDTH}" height="{height}" fill="#fff"/>
<text x="12" y="26" font-size="15" font-weight="bold">{title}</text>"##
    )?;
    for (row, server) in servers.iter().enumerate() {
        writeln!(
            svg,
            r#"<text x="12" y="{}">{server}</text>"#,
            TOP + ROW * row + 14
        )?;
    }
    let width = (WIDTH - LABELS) / panels.len().max(1);
    for (column, Panel { title, values }) in panels.iter().enumerate() {
        let x = LABELS + column * width;
        let scale = (width - FIGURE) as f64 / values.iter().copied().fold(f64::EPSILON, f64::max);
        writeln!(svg, r#"<text x="{x}" y="{}">{title}</text>"#, TOP - 12)?;
        for (row, (&server, &value)) in servers.iter().zip(values).enumerate() {
            let (y, length) = (TOP + ROW * row, (value * scale).max(0.0));
            let colour = if server == Kind::Podnamed {
                "#0969da"
            } else {
                "#afb8c1"
            };
            writeln!(
                svg,
                r#"<rect x="{x}" y="{y}" width="{length:.1}" height="18" fill="{colour}"/><text x="{:.1}" y="{}">{}</text>"#,
                x as f64 + length + 5.0,
                y + 14,
                figure(value),
            )?;
        }
    }
    fs::create_dir_all(folder)?;
    Ok(fs::write(
        folder.join(format!("{name}.svg")),
        svg + "</svg>\n",
    )?)
}
