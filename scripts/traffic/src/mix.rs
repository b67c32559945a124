//! Turns the templates of a job into requests.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use serde::Deserialize;
use slotwise_wire::resp::{write_bulk, write_header};

use crate::placeholder::{Draws, Placeholder};

/// What an application does in one go. A placeholder has one value throughout a step.
#[derive(Deserialize)]
pub struct Step {
    weight: u32,
    /// Each is a command, or the commands of a transaction, which are sent together.
    requests: Vec<Vec<Vec<String>>>,
}

enum Piece {
    Text(String),
    Value(usize),
}

type Word = Vec<Piece>;

struct Template {
    /// Of this step and those before it.
    weight: u32,
    placeholders: Vec<Placeholder>,
    requests: Vec<Vec<Vec<Word>>>,
}

impl Template {
    fn parse(step: &Step, weight_before: u32) -> Result<Template> {
        let mut names = Vec::new();
        let mut parse_word = |word: &String| {
            let (mut pieces, mut rest) = (Word::new(), word.as_str());
            while let Some((text, after)) = rest.split_once('<')
                && let Some((name, after)) = after.split_once('>')
            {
                if !names.iter().any(|known| known == name) {
                    names.push(name.to_owned());
                }
                pieces.push(Piece::Text(text.into()));
                pieces.extend(names.iter().position(|known| known == name).map(Piece::Value));
                rest = after;
            }
            pieces.push(Piece::Text(rest.into()));
            pieces
        };
        let mut parse_command = |words: &Vec<_>| words.iter().map(&mut parse_word).collect();
        let requests = step.requests.iter().map(|it| it.iter().map(&mut parse_command).collect());
        let requests = requests.collect();
        let placeholders = names.iter().map(|name| name.parse()).collect::<Result<_>>()?;
        Ok(Template { weight: weight_before + step.weight, placeholders, requests })
    }
}

/// What a connection has left of its step.
#[derive(Default)]
pub struct Requests {
    bytes: Vec<u8>,
    /// Where each is, and how many commands it has.
    places: VecDeque<(Range<usize>, usize)>,
}

impl Requests {
    /// Moves one request to `out`, and gives the number of its commands.
    pub fn take(&mut self, out: &mut Vec<u8>) -> Option<usize> {
        let (place, commands) = self.places.pop_front()?;
        out.extend_from_slice(&self.bytes[place]);
        Some(commands)
    }
}

pub struct Mix {
    templates: Vec<Template>,
    serials: Range<u64>,
    draws: Draws,
    values: Vec<Vec<u8>>,
    word: Vec<u8>,
}

impl Mix {
    pub fn new(steps: &[Step], serials: Range<u64>) -> Result<Mix> {
        let mut templates = Vec::<Template>::new();
        for step in steps {
            templates.push(Template::parse(step, templates.last().map_or(0, |it| it.weight))?);
        }
        let most = templates.iter().map(|it| it.placeholders.len()).max().unwrap_or(0);
        let draws = Draws::with_seed(serials.start);
        Ok(Mix { templates, serials, draws, values: vec![Vec::new(); most], word: Vec::new() })
    }

    pub fn next_serial(&self) -> u64 {
        self.serials.start
    }

    pub fn stop(&mut self) {
        self.serials.end = self.serials.start;
    }

    /// Gives a connection that has finished its step another. False if there is none.
    pub fn add_step(&mut self, connection: usize, out: &mut Requests) -> bool {
        let Some((last, serial)) = self.templates.last().zip(self.serials.next()) else {
            return false;
        };
        let choice = self.draws.below(last.weight);
        let template = self.templates.iter().find(|it| choice < it.weight).unwrap_or(last);
        for (placeholder, value) in template.placeholders.iter().zip(&mut self.values) {
            value.clear();
            self.draws.write(placeholder, serial, connection, value);
        }
        out.bytes.clear();
        for request in &template.requests {
            let start = out.bytes.len();
            for command in request {
                write_header(&mut out.bytes, b'*', command.len());
                for word in command {
                    self.word.clear();
                    word.iter().for_each(|piece| match piece {
                        Piece::Text(text) => self.word.extend_from_slice(text.as_bytes()),
                        Piece::Value(index) => self.word.extend_from_slice(&self.values[*index]),
                    });
                    write_bulk(&mut out.bytes, &self.word);
                }
            }
            out.places.push_back((start..out.bytes.len(), request.len()));
        }
        true
    }
}
