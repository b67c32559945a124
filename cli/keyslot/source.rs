//! Reading keys from a file: one to a line, or a column of a table.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use slotwise_wire::resp::split_words;

const LONGEST_LINE: u64 = 64 << 10;
const LONGEST_ROW: u64 = 16 << 20;
const USUAL_HEADING: &str = "key";

#[derive(clap::Args)]
#[group(id = "table", multiple = true, conflicts_with_all = ["keys", "tag_for_slot", "tag_for_shard"])]
pub struct TableOptions {
    /// Read the file as CSV and take this column: its heading, or its number from 1 if the file has
    /// no headings [default for a .csv or .tsv file: `key`]
    #[arg(long, value_name = "HEADING|N")]
    column: Option<String>,
    /// What separates the columns, such as ';' [default: a comma, or in a .tsv file a tab]
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<char>,
}

pub struct Source {
    /// Standard input if there is none.
    pub file: Option<PathBuf>,
    pub table: TableOptions,
}

impl Source {
    pub fn name(&self) -> String {
        self.file.as_ref().map_or("standard input".into(), |path| path.display().to_string())
    }

    /// Says on standard error if the keys look misread.
    pub fn for_each_key(&self, mut take: impl FnMut(&[u8])) -> Result<()> {
        let (mut keys, mut rows, mut garbled) = (0u64, 0u64, 0u64);
        let examine = |key: &[u8]| {
            keys += 1;
            rows += u64::from(key.iter().any(|byte| b",;\t".contains(byte)));
            garbled += u64::from(key.contains(&0) || str::from_utf8(key).is_err());
            take(key);
        };
        self.read(examine).with_context(|| format!("cannot read {}", self.name()))?;
        if keys > 1 && rows == keys {
            eprintln!("Every key has a comma, a semicolon or a tab. For a table, see --column.");
        }
        if garbled > 0 {
            eprintln!("Keys that are not UTF-8 text are hashed as they are, {garbled} of them.");
        }
        Ok(())
    }

    fn read(&self, take: impl FnMut(&[u8])) -> Result<()> {
        let input: Box<dyn Read> = match &self.file {
            Some(path) => Box::new(File::open(path)?),
            None => Box::new(io::stdin()),
        };
        let input =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let extension = self.file.as_ref().and_then(|path| path.extension());
        let is = |wanted| extension.is_some_and(|it| it.eq_ignore_ascii_case(wanted));
        let TableOptions { column, delimiter } = &self.table;
        if column.is_none() && delimiter.is_none() && !is("csv") && !is("tsv") {
            return read_lines(input, take);
        }
        let delimiter = delimiter.unwrap_or(if is("tsv") { '\t' } else { ',' });
        ensure!(delimiter.is_ascii(), "--delimiter must be an ASCII character");
        read_column(input, delimiter as u8, column.as_deref(), take)
    }
}

/// Takes a key in quotes, as `redis-cli` prints it, or without.
fn read_lines(input: impl Read, mut take: impl FnMut(&[u8])) -> Result<()> {
    let (mut input, mut line) = (BufReader::new(input), Vec::new());
    for number in 1u64.. {
        line.clear();
        if input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let text = without_item_number(line.trim_ascii());
        ensure!((line.len() as u64) < LONGEST_LINE, "line {number} is too long to be a key");
        ensure!(
            !text.contains(&b'\r'),
            "line {number} has a carriage return in it; save it as UTF-8, with LF or CRLF"
        );
        let unquoted =
            matches!(text, [b'"', .., b'"'] | [b'\'', .., b'\'']).then(|| split_words(text));
        match unquoted.flatten().as_deref() {
            Some([key]) => take(key),
            _ if text.is_empty() => {}
            _ => take(text),
        }
    }
    Ok(())
}

/// On a terminal, `redis-cli` prints a list as `1) "key"`.
fn without_item_number(line: &[u8]) -> &[u8] {
    let digits = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match line[digits..].strip_prefix(b") ") {
        Some(item @ [b'"', .., b'"']) if digits > 0 => item,
        _ => line,
    }
}

fn read_column(
    input: impl Read,
    delimiter: u8,
    column: Option<&str>,
    mut take: impl FnMut(&[u8]),
) -> Result<()> {
    let mut format = csv::ReaderBuilder::new();
    format.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let (mut table, mut row) =
        (format.from_reader(input.take(LONGEST_ROW)), csv::ByteRecord::new());
    let mut place = column.and_then(|it| it.parse::<usize>().ok()).map(|it| it.wrapping_sub(1));
    ensure!(place != Some(usize::MAX), "columns are numbered from 1");
    let mut is_list = false;
    while table.read_byte_record(&mut row)? {
        let line = row.position().map_or(0, csv::Position::line);
        ensure!(table.get_ref().limit() > 0, "the row at line {line} has no end; is a quote open?");
        table.get_mut().set_limit(LONGEST_ROW);
        if row.iter().all(<[u8]>::is_empty) {
            continue;
        }
        let heading = column.unwrap_or(USUAL_HEADING).trim().as_bytes();
        let headed = || row.iter().position(|it| it.eq_ignore_ascii_case(heading));
        ensure!(
            !is_list || row.len() == 1,
            "line {line} has more columns than the first; see --column"
        );
        match place {
            // What PowerShell and Excel put before the headings.
            _ if line == 1 && (row[0].starts_with(b"#TYPE ") || row[0].starts_with(b"sep=")) => {}
            Some(place) => match row.get(place) {
                Some([]) => {}
                Some(key) => take(key),
                None => bail!("line {line} has no column {}; see --delimiter", place + 1),
            },
            None if headed().is_some() => place = headed(),
            // A mere list of keys.
            None if column.is_none() && row.len() == 1 && !row[0].contains(&b';') => {
                eprintln!(
                    "The first row is taken for a key. If it is a heading, give it to --column."
                );
                take(&row[0]);
                (place, is_list) = (Some(0), true);
            }
            None => {
                let cells =
                    row.iter().take(20).map(|it| format!("{:.40?}", String::from_utf8_lossy(it)));
                bail!(
                    "no column is headed '{}'. The first row has {}. Choose one with --column, and \
                     see --delimiter",
                    heading.escape_ascii(),
                    Vec::from_iter(cells).join(", ")
                );
            }
        }
    }
    Ok(())
}
