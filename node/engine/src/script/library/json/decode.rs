//! `cjson.decode`.

use Token::*;
use slotwise_wire::number::parse_i64;

use super::{ARRAY_MARK, MAX_DEPTH, Switch, expect_one_argument, settings};
use crate::script::lua::{Lua, Raised};

pub fn decode(lua: Lua) -> Result<i32, Raised> {
    expect_one_argument(lua)?;
    let mut decoder = Decoder { lua, input: lua.bytes_argument(1)?, at: 0, token_start: 0 };
    let first = decoder.token();
    decoder.value(first, 0)?;
    decoder.expect(End, "the end")?;
    Ok(1)
}

/// A scalar is pushed as it is read.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    ObjectBegin,
    ObjectEnd,
    ArrayBegin,
    ArrayEnd,
    Colon,
    Comma,
    Text,
    Number,
    Boolean,
    Null,
    End,
    Invalid(&'static str),
}

impl Token {
    /// What error messages call it.
    fn name(self) -> &'static str {
        match self {
            ObjectBegin => "T_OBJ_BEGIN",
            ObjectEnd => "T_OBJ_END",
            ArrayBegin => "T_ARR_BEGIN",
            ArrayEnd => "T_ARR_END",
            Colon => "T_COLON",
            Comma => "T_COMMA",
            Text => "T_STRING",
            Number => "T_NUMBER",
            Boolean => "T_BOOLEAN",
            Null => "T_NULL",
            End => "T_END",
            Invalid(fault) => fault,
        }
    }
}

struct Decoder<'a> {
    lua: Lua<'a>,
    input: &'a [u8],
    at: usize,
    token_start: usize,
}

impl Decoder<'_> {
    fn unexpected(&self, expected: &str, found: Token) -> Raised {
        let (position, found) = (self.token_start + 1, found.name());
        self.lua
            .error(format_args!("Expected {expected} but found {found} at character {position}"))
    }

    fn expect(&mut self, wanted: Token, description: &str) -> Result<(), Raised> {
        let found = self.token();
        if found == wanted { Ok(()) } else { Err(self.unexpected(description, found)) }
    }

    /// Completes the value that starts with `token`, leaving it on the stack.
    fn value(&mut self, token: Token, depth: usize) -> Result<(), Raised> {
        let lua = self.lua;
        match token {
            Text | Number | Boolean | Null => return lua.check_memory(0),
            ObjectBegin | ArrayBegin => {}
            _ => return Err(self.unexpected("value", token)),
        }
        let depth = depth + 1;
        if depth > settings(lua).decode_depth.get().min(MAX_DEPTH) || !lua.reserve() {
            return Err(lua.error(format_args!(
                "Found too many nested data structures ({depth}) at character {}",
                self.at
            )));
        }
        lua.push_table(0, 0);
        if token == ArrayBegin { self.array(depth) } else { self.object(depth) }?;
        lua.check_memory(0)
    }

    fn array(&mut self, depth: usize) -> Result<(), Raised> {
        if settings(self.lua).mark_arrays.get() == Switch::On {
            self.lua.push_boolean(true);
            self.lua.wrap_in_table(ARRAY_MARK);
            self.lua.set_metatable(-2);
        }
        let mut index = 0;
        self.members(ArrayEnd, "comma or array end", |decoder, token| {
            decoder.value(token, depth)?;
            index += 1;
            decoder.lua.set_index(-2, index);
            Ok(())
        })
    }

    fn object(&mut self, depth: usize) -> Result<(), Raised> {
        self.members(ObjectEnd, "comma or object end", |decoder, key| {
            if key != Text {
                return Err(decoder.unexpected("object key string", key));
            }
            decoder.expect(Colon, "colon")?;
            let token = decoder.token();
            decoder.value(token, depth)?;
            decoder.lua.set_pair();
            Ok(())
        })
    }

    /// Reads members between commas up to `end`, handing `member` the first token of each.
    fn members(
        &mut self,
        end: Token,
        separator: &str,
        mut member: impl FnMut(&mut Self, Token) -> Result<(), Raised>,
    ) -> Result<(), Raised> {
        let mut token = self.token();
        if token == end {
            return Ok(());
        }
        loop {
            member(self, token)?;
            match self.token() {
                Comma => token = self.token(),
                other if other == end => return Ok(()),
                other => return Err(self.unexpected(separator, other)),
            }
        }
    }

    fn token(&mut self) -> Token {
        self.at += self.input[self.at..]
            .iter()
            .take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'))
            .count();
        self.token_start = self.at;
        let rest = &self.input[self.at..];
        let (token, length) = match rest {
            [] | [0, ..] => (End, 0),
            [b'{', ..] => (ObjectBegin, 1),
            [b'}', ..] => (ObjectEnd, 1),
            [b'[', ..] => (ArrayBegin, 1),
            [b']', ..] => (ArrayEnd, 1),
            [b':', ..] => (Colon, 1),
            [b',', ..] => (Comma, 1),
            [b'"', ..] => return self.string(),
            _ if rest.starts_with(b"true") || rest.starts_with(b"false") => {
                self.lua.push_boolean(rest[0] == b't');
                (Boolean, if rest[0] == b't' { 4 } else { 5 })
            }
            _ if rest.starts_with(b"null") => {
                self.lua.push_null();
                (Null, 4)
            }
            _ => return self.number(),
        };
        self.at += length;
        token
    }

    /// Unless told otherwise, this also takes `nan`, `inf`, hexadecimal and a leading `+` or zero.
    fn number(&mut self) -> Token {
        let rest = &self.input[self.at..];
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if let ([b',' | b']' | b'}', ..], Some(whole)) =
            (&rest[digits..], parse_i64(&rest[..digits]))
        {
            self.lua.push_number(whole as f64);
            self.at += digits;
            return Number;
        }
        let in_number =
            |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
        let text = str::from_utf8(&rest[..rest.iter().take_while(in_number).count()]).unwrap_or("");
        let (sign, size) = text.strip_prefix('-').map_or((1.0, text), |size| (-1.0, size));
        let standard =
            matches!(size.as_bytes(), [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b'e' | b'E', ..]);
        let allowed = standard || settings(self.lua).decode_invalid.get() == Switch::On;
        let number = match size.strip_prefix("0x").or(size.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16).ok().map(|size| sign * size as f64),
            None => text.parse().ok(),
        };
        match number.filter(|_| allowed && rest[0] != b'.') {
            Some(number) => {
                self.lua.push_number(number);
                self.at += text.len();
                Number
            }
            None if matches!(rest[0], b'-' | b'0'..=b'9') => Invalid("invalid number"),
            None => Invalid("invalid token"),
        }
    }

    fn string(&mut self) -> Token {
        let mut text = Vec::new();
        self.at += 1;
        loop {
            let rest = &self.input[self.at..];
            // Most strings are too short to repay the set-up of `memchr`.
            let short = rest.iter().take(16).position(|byte| matches!(byte, b'"' | b'\\' | 0));
            let plain =
                short.or_else(|| memchr::memchr3(b'"', b'\\', 0, rest)).unwrap_or(rest.len());
            self.at += plain;
            let escaped = match rest[plain..] {
                [b'"', ..] => {
                    if !text.is_empty() {
                        text.extend(&rest[..plain]);
                    }
                    self.lua.push_bytes(if text.is_empty() { &rest[..plain] } else { &text });
                    self.at += 1;
                    return Text;
                }
                [b'\\', b'u', ..] => self.unicode_escape().ok_or("invalid unicode escape code"),
                [b'\\', code, ..] => {
                    let known = b"\"\\/btnfr"
                        .iter()
                        .zip(['"', '\\', '/', '\x08', '\t', '\n', '\x0c', '\r']);
                    let mut matches = known.filter(|(known, _)| **known == code);
                    matches.next().map(|(_, meaning)| (meaning, 2)).ok_or("invalid escape code")
                }
                _ => Err("unexpected end of string"),
            };
            match escaped {
                Ok((character, length)) => {
                    text.extend(&rest[..plain]);
                    text.extend(character.encode_utf8(&mut [0; 4]).bytes());
                    self.at += length;
                }
                Err(fault) => {
                    self.token_start = self.at;
                    return Invalid(fault);
                }
            }
        }
    }

    /// The character that one `\uXXXX` or a surrogate pair stands for, and the escape's length.
    fn unicode_escape(&self) -> Option<(char, usize)> {
        let units = self.input[self.at..].chunks(6).map_while(|escape| {
            let mut unit = [0; 2];
            hex::decode_to_slice(escape.strip_prefix(b"\\u")?, &mut unit).ok()?;
            Some(u16::from_be_bytes(unit))
        });
        let character = char::decode_utf16(units).next()?.ok()?;
        Some((character, 6 * character.len_utf16()))
    }
}
