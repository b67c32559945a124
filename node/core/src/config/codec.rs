//! How each kind of option is read and shown.

use std::fmt::Display;
use std::net::AddrParseError;
use std::str::FromStr;

use slotwise_engine::value::bloom::Design;
use slotwise_wire::number::{parse_f64, parse_i64};
use slotwise_wire::resp::routed::OutputLimit;

pub(super) trait Codec<T> {
    /// Whether the value is a list of words, and so is written without quotes.
    const WORDS: bool = false;

    /// Reads `text` into `value`, or says what is wrong with it.
    fn parse(&self, text: &[u8], value: &mut T) -> Result<(), String>;

    fn render(&self, value: &T) -> Vec<u8>;
}

fn utf8(text: &[u8]) -> Result<&str, String> {
    str::from_utf8(text).map_err(|_| "argument must be valid UTF-8".into())
}

pub(super) fn words(text: &[u8]) -> Result<Vec<&str>, String> {
    Ok(utf8(text)?.split_ascii_whitespace().collect())
}

pub(super) fn joined(parts: impl Iterator<Item = impl Display>) -> Vec<u8> {
    parts.map(|part| part.to_string()).collect::<Vec<_>>().join(" ").into()
}

/// A number of bytes, such as `100`, `1k` (1,000) or `1kb` (1,024).
pub fn parse_size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let units = ["", "b", "k", "kb", "m", "mb", "g", "gb"];
    let unit = units.iter().position(|unit| unit.eq_ignore_ascii_case(&text[digits.len()..]))?;
    let base: u64 = if unit % 2 == 0 { 1000 } else { 1024 };
    digits.parse::<u64>().ok()?.checked_mul(base.pow(unit as u32 / 2))
}

fn within<T: TryFrom<i64>>(number: i64, least: i64, most: i64) -> Result<T, String> {
    let number = (least..=most).contains(&number).then(|| number.try_into().ok()).flatten();
    number.ok_or_else(|| format!("argument must be between {least} and {most} inclusive"))
}

/// An integer between two bounds.
pub(super) struct Int(pub i64, pub i64);

impl<T: TryFrom<i64> + Display> Codec<T> for Int {
    fn parse(&self, text: &[u8], value: &mut T) -> Result<(), String> {
        let number = parse_i64(text).ok_or("argument couldn't be parsed into an integer")?;
        within(number, self.0, self.1).map(|number| *value = number)
    }

    fn render(&self, value: &T) -> Vec<u8> {
        value.to_string().into()
    }
}

/// The share of false positives that a Bloom filter may give.
pub(super) struct ErrorRate;

impl Codec<f64> for ErrorRate {
    fn parse(&self, text: &[u8], value: &mut f64) -> Result<(), String> {
        let rate = parse_f64(text).filter(|&rate| rate > 0.0 && rate < 1.0);
        *value = rate.ok_or("argument must be between 0 and 1")?.min(Design::HIGHEST_ERROR_RATE);
        Ok(())
    }

    fn render(&self, value: &f64) -> Vec<u8> {
        value.to_string().into()
    }
}

/// A number of bytes between two bounds, with an optional unit.
pub(super) struct Size(pub i64, pub i64);

impl Codec<usize> for Size {
    fn parse(&self, text: &[u8], value: &mut usize) -> Result<(), String> {
        let text = if text.is_empty() { "0" } else { utf8(text)? };
        let size = parse_size(text).ok_or("argument must be a memory value")?;
        within(size.try_into().unwrap_or(i64::MAX), self.0, self.1).map(|size| *value = size)
    }

    fn render(&self, value: &usize) -> Vec<u8> {
        value.to_string().into()
    }
}

/// `maxmemory-clients`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryShare {
    Bytes(usize),
    /// Of `maxmemory`.
    Percent(usize),
}

impl Default for MemoryShare {
    fn default() -> MemoryShare {
        MemoryShare::Bytes(0)
    }
}

impl Codec<MemoryShare> for Text {
    fn parse(&self, text: &[u8], value: &mut MemoryShare) -> Result<(), String> {
        let mut number = 0;
        *value = match text.strip_suffix(b"%") {
            Some(text) => {
                Int(0, 100).parse(text, &mut number).map(|()| MemoryShare::Percent(number))
            }
            None => Size(0, i64::MAX).parse(text, &mut number).map(|()| MemoryShare::Bytes(number)),
        }
        .or(Err("argument must be a memory or percent value"))?;
        Ok(())
    }

    fn render(&self, value: &MemoryShare) -> Vec<u8> {
        match value {
            MemoryShare::Bytes(bytes) => bytes.to_string().into(),
            MemoryShare::Percent(percent) => format!("{percent}%").into(),
        }
    }
}

/// A file's permissions.
pub(super) struct Octal;

impl Codec<u32> for Octal {
    fn parse(&self, text: &[u8], value: &mut u32) -> Result<(), String> {
        let mode = u32::from_str_radix(utf8(text)?, 8).ok().filter(|&mode| mode <= 0o777);
        mode.map(|mode| *value = mode).ok_or("argument must be between 0 and 777, in octal".into())
    }

    fn render(&self, value: &u32) -> Vec<u8> {
        format!("{value:o}").into()
    }
}

pub(super) struct YesNo;

impl Codec<bool> for YesNo {
    fn parse(&self, text: &[u8], value: &mut bool) -> Result<(), String> {
        let outcome = OneOf(&[("yes", true), ("no", false)]).parse(text, value);
        outcome.map_err(|_| "argument must be 'yes' or 'no'".into())
    }

    fn render(&self, value: &bool) -> Vec<u8> {
        if *value { "yes" } else { "no" }.into()
    }
}

/// One of a few names.
pub(super) struct OneOf<'a, T>(pub &'a [(&'static str, T)]);

impl<T: Copy + PartialEq> Codec<T> for OneOf<'_, T> {
    fn parse(&self, text: &[u8], value: &mut T) -> Result<(), String> {
        let found = self.0.iter().find(|(name, _)| text.eq_ignore_ascii_case(name.as_bytes()));
        found.map(|(_, choice)| *value = *choice).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|(name, _)| *name).collect();
            format!("argument(s) must be one of the following: {}", names.join(", "))
        })
    }

    fn render(&self, value: &T) -> Vec<u8> {
        self.0.iter().find(|(_, choice)| choice == value).map_or("", |(name, _)| name).into()
    }
}

/// Text, or any bytes.
pub(super) struct Text;

impl Codec<String> for Text {
    fn parse(&self, text: &[u8], value: &mut String) -> Result<(), String> {
        utf8(text).map(|text| text.clone_into(value))
    }

    fn render(&self, value: &String) -> Vec<u8> {
        value.as_str().into()
    }
}

impl Codec<Vec<u8>> for Text {
    fn parse(&self, text: &[u8], value: &mut Vec<u8>) -> Result<(), String> {
        *value = text.to_vec();
        Ok(())
    }

    fn render(&self, value: &Vec<u8>) -> Vec<u8> {
        value.clone()
    }
}

/// An IP address, or nothing.
impl<T: FromStr<Err = AddrParseError> + Display> Codec<Option<T>> for Text {
    fn parse(&self, text: &[u8], value: &mut Option<T>) -> Result<(), String> {
        let text = Some(utf8(text)?).filter(|text| !text.is_empty());
        *value = text.map(T::from_str).transpose().map_err(|error| error.to_string())?;
        Ok(())
    }

    fn render(&self, value: &Option<T>) -> Vec<u8> {
        joined(value.iter())
    }
}

/// An IP address, a host name or nothing.
pub(super) struct Host;

impl Codec<String> for Host {
    fn parse(&self, text: &[u8], value: &mut String) -> Result<(), String> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_:%".contains(byte);
        match text.len() < 256 && text.iter().all(is_plain) {
            true => Text.parse(text, value),
            false => Err("argument must be an IP address or a host name".into()),
        }
    }

    fn render(&self, value: &String) -> Vec<u8> {
        Text.render(value)
    }
}

/// A name within `dir`.
pub(super) struct FileName;

impl Codec<String> for FileName {
    fn parse(&self, text: &[u8], value: &mut String) -> Result<(), String> {
        if matches!(text, b"" | b"." | b"..") || text.iter().any(|byte| b"/\\\0".contains(byte)) {
            return Err("argument must be a file name, not a path".into());
        }
        Text.parse(text, value)
    }

    fn render(&self, value: &String) -> Vec<u8> {
        Text.render(value)
    }
}

/// A list of words.
pub(super) struct Words;

impl Codec<Vec<f64>> for Words {
    const WORDS: bool = true;

    fn parse(&self, text: &[u8], value: &mut Vec<f64>) -> Result<(), String> {
        let percent =
            |word: &str| word.parse().ok().filter(|number| (0.0..=100.0).contains(number));
        let all = words(text)?.into_iter().map(percent).collect::<Option<_>>();
        all.map(|all| *value = all).ok_or("each argument must be between 0 and 100".into())
    }

    fn render(&self, value: &Vec<f64>) -> Vec<u8> {
        joined(value.iter())
    }
}

impl Codec<Vec<String>> for Words {
    const WORDS: bool = true;

    fn parse(&self, text: &[u8], value: &mut Vec<String>) -> Result<(), String> {
        words(text).map(|words| *value = words.into_iter().map(String::from).collect())
    }

    fn render(&self, value: &Vec<String>) -> Vec<u8> {
        joined(value.iter())
    }
}

/// `host port`, or nothing.
impl Codec<Option<(String, u16)>> for Words {
    const WORDS: bool = true;

    fn parse(&self, text: &[u8], value: &mut Option<(String, u16)>) -> Result<(), String> {
        *value = match words(text)?[..] {
            [] => None,
            [no, one] if no.eq_ignore_ascii_case("no") && one.eq_ignore_ascii_case("one") => None,
            [host, port] => Some((host.into(), port.parse().or(Err("Invalid master port"))?)),
            _ => return Err("expected a host and a port".into()),
        };
        Ok(())
    }

    fn render(&self, value: &Option<(String, u16)>) -> Vec<u8> {
        joined(value.iter().map(|(host, port)| format!("{host} {port}")))
    }
}

/// Save after `seconds` if there were at least `changes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub seconds: u64,
    pub changes: u64,
}

impl Codec<Vec<SavePoint>> for Words {
    const WORDS: bool = true;

    fn parse(&self, text: &[u8], value: &mut Vec<SavePoint>) -> Result<(), String> {
        let point = |pair: &[&str]| {
            let seconds = pair[0].parse().ok().filter(|&seconds| seconds > 0)?;
            Some(SavePoint { seconds, changes: pair.get(1)?.parse().ok()? })
        };
        let points: Option<_> = words(text)?.chunks(2).map(point).collect();
        points.map(|points| *value = points).ok_or_else(|| "Invalid save parameters".into())
    }

    fn render(&self, value: &Vec<SavePoint>) -> Vec<u8> {
        joined(value.iter().flat_map(|point| [point.seconds, point.changes]))
    }
}

const CLIENT_CLASSES: [&str; 3] = ["normal", "slave", "pubsub"];

/// For normal clients, replicas and subscribers. Classes that are not named keep their limits.
impl Codec<[OutputLimit; 3]> for Words {
    const WORDS: bool = true;

    fn parse(&self, text: &[u8], value: &mut [OutputLimit; 3]) -> Result<(), String> {
        for group in words(text)?.chunks(4) {
            let &[class, hard, soft, seconds] = group else {
                return Err("Wrong number of arguments in buffer limit configuration.".into());
            };
            let class = class.to_ascii_lowercase().replace("replica", "slave");
            let class = CLIENT_CLASSES.iter().position(|name| *name == class);
            let class =
                class.ok_or("Invalid client class specified in buffer limit configuration.")?;
            let (Some(hard), Some(soft), Ok(soft_seconds)) =
                (parse_size(hard), parse_size(soft), seconds.parse())
            else {
                return Err(
                    "Error in hard, soft or soft_seconds setting in buffer limit configuration."
                        .into(),
                );
            };
            value[class] = OutputLimit { hard, soft, soft_seconds };
        }
        Ok(())
    }

    fn render(&self, value: &[OutputLimit; 3]) -> Vec<u8> {
        joined(CLIENT_CLASSES.iter().zip(value).map(|(class, limit)| {
            format!("{class} {} {} {}", limit.hard, limit.soft, limit.soft_seconds)
        }))
    }
}
