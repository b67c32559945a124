//! What operator commands print.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

/// Prints a line. A reader that has gone away, as `head` does, is not an error.
pub fn say(line: impl Display) {
    writeln!(io::stdout(), "{line}").ok();
}

#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

pub fn paint(text: &str, colour: Colour) -> String {
    match io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none() {
        true => format!("\x1b[{}m{text}\x1b[0m", colour as u8),
        false => text.into(),
    }
}

/// Prints rows in aligned columns. Only the last column may be painted.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    // `format!` panics at a width above 65,535, and a key can be longer.
    let padded = |(cell, width): (&String, usize)| {
        format!("{cell}{}", " ".repeat(width - cell.chars().count()))
    };
    for row in &rows {
        let cells: Vec<_> = row.iter().zip(widths).map(padded).collect();
        say(cells.join("  ").trim_end());
    }
}

pub fn list(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
