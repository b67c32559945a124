//! Writes a large document a piece at a time: as text for a snapshot, or as commands for a move.

use std::io::Write;
use std::rc::Rc;

use super::item::{Children, LongString, Node};
use super::merge::removes_members;
use super::names::Name;
use super::tree::Tree;
use super::{Item, Shape, path, text};
use crate::codec::module;
use crate::value::Pieces;
use crate::value::pieces::PIECE_BYTES;
use crate::value::rebuild::Command;

/// What is done with each bounded step through a document.
trait Writer: 'static {
    /// Begins a large value: the root, or a tree's child with its position and perhaps a name.
    fn enter(&mut self, out: &mut Vec<u8>, value: Item, place: Option<(usize, Option<Name>)>);
    /// A run of packed children, and the position of the first.
    fn run(&mut self, out: &mut Vec<u8>, is_object: bool, position: usize, run: Children);
    /// Whole characters of a long string.
    fn characters(&mut self, out: &mut Vec<u8>, bytes: &[u8]);
    fn leave(&mut self, out: &mut Vec<u8>, value: Item);
    fn finish(&mut self, _out: &mut Vec<u8>) {}
}

/// The large values that have been entered, each with its next part or byte.
struct Walk<W> {
    open: Vec<(Node, usize)>,
    writer: W,
}

impl<W: Writer> Walk<W> {
    /// A piece ends once it has `piece_len` bytes.
    fn pieces(root: Node, writer: W, piece_len: usize) -> Pieces {
        let (mut root, mut walk) = (Some(root), Walk { open: Vec::new(), writer });
        Pieces::new(move |out| {
            let full = out.len() + piece_len;
            if let Some(root) = root.take() {
                walk.writer.enter(out, root.item(), None);
                walk.open.push((root, 0));
            }
            while out.len() < full && !walk.open.is_empty() {
                walk.step(out);
            }
            if walk.open.is_empty() {
                walk.writer.finish(out);
            }
            walk.open.is_empty()
        })
    }

    fn step(&mut self, out: &mut Vec<u8>) {
        let Some((node, next)) = self.open.last_mut() else { return };
        match node {
            Node::String(string) if *next < string.bytes().len() => {
                let piece = whole_characters(string, *next);
                *next += piece.len();
                self.writer.characters(out, piece);
            }
            Node::Tree(tree) if *next < tree.parts().len() => {
                let large = write_part(&mut self.writer, out, tree, *next);
                *next += 1;
                self.open.extend(large.map(|large| (large, 0)));
            }
            _ => {
                self.writer.leave(out, node.item());
                self.open.pop();
            }
        }
    }
}

/// A large child is only entered, and returned.
fn write_part(
    writer: &mut impl Writer,
    out: &mut Vec<u8>,
    tree: &Rc<Tree>,
    part: usize,
) -> Option<Node> {
    let (position, mut children) = (tree.start_of(part), tree.children_of(part..part + 1));
    if tree.parts()[part].large.is_none() {
        writer.run(out, tree.is_object(), position, children);
        return None;
    }
    let (name, value) = children.next()?;
    writer.enter(out, value, Some((position, tree.is_object().then_some(name))));
    Some(value.into())
}

fn whole_characters(string: &LongString, start: usize) -> &[u8] {
    let rest = &string.bytes()[start..];
    let is_boundary = |&at: &usize| rest[at] & 0xc0 != 0x80;
    &rest[..(PIECE_BYTES..rest.len()).find(is_boundary).unwrap_or(rest.len())]
}

/// The document's text, and the end mark of a module's value.
pub fn as_text(root: Node) -> Pieces {
    Walk::pieces(root, Text, PIECE_BYTES)
}

struct Text;

/// What a large value's text begins and ends with.
fn delimiters(value: Item) -> [u8; 2] {
    if value.is_container() { text::brackets(value.is_object()) } else { *b"\"\"" }
}

impl Writer for Text {
    fn enter(&mut self, out: &mut Vec<u8>, value: Item, place: Option<(usize, Option<Name>)>) {
        let (position, name) = place.unwrap_or_default();
        out.extend((position > 0).then_some(b','));
        name.into_iter().for_each(|name| text::write_label(out, name));
        out.push(delimiters(value)[0]);
    }

    fn run(&mut self, out: &mut Vec<u8>, is_object: bool, position: usize, run: Children) {
        out.extend((position > 0).then_some(b','));
        text::write_children(out, is_object, run);
    }

    fn characters(&mut self, out: &mut Vec<u8>, bytes: &[u8]) {
        text::write_escaped(out, bytes);
    }

    fn leave(&mut self, out: &mut Vec<u8>, value: Item) {
        out.push(delimiters(value)[1]);
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        module::write_end(out);
    }
}

/// Commands that RedisJSON knows too, since they reach append-only files and followers.
pub fn as_commands(root: Node, key: &[u8]) -> Pieces {
    let commands = Commands { key: key.to_vec(), path: b"$".to_vec(), outer_lens: Vec::new() };
    // Smaller than a snapshot's, since the other node and its replicas have to parse them.
    Walk::pieces(root, commands, PIECE_BYTES / 4)
}

struct Commands {
    key: Vec<u8>,
    /// Of the value that was entered last, and its length before each was entered.
    path: Vec<u8>,
    outer_lens: Vec<usize>,
}

impl Commands {
    fn begin(&self, name: &str) -> Command {
        let mut command = Command::new(name, &self.key);
        command.push(&self.path);
        command
    }

    fn send(&self, out: &mut Vec<u8>, name: &str, value: &[u8]) {
        let mut command = self.begin(name);
        command.push(value);
        command.write(out);
    }

    fn set_member(&mut self, out: &mut Vec<u8>, name: Name, value: &[u8]) {
        path::write_name(&mut self.path, name.text());
        self.send(out, "JSON.SET", value);
    }

    /// `members` has a comma before each, and is emptied.
    fn merge(&self, out: &mut Vec<u8>, members: &mut Vec<u8>) {
        if let [b',', rest @ ..] = &std::mem::take(members)[..] {
            self.send(out, "JSON.MERGE", &[b"{", rest, b"}"].concat());
        }
    }
}

impl Writer for Commands {
    fn enter(&mut self, out: &mut Vec<u8>, value: Item, place: Option<(usize, Option<Name>)>) {
        self.outer_lens.push(self.path.len());
        let empty = delimiters(value);
        match place {
            None => self.send(out, "JSON.SET", &empty),
            Some((_, Some(name))) => self.set_member(out, name, &empty),
            Some((position, None)) => {
                self.send(out, "JSON.ARRAPPEND", &empty);
                _ = write!(self.path, "[{position}]");
            }
        }
    }

    fn run(&mut self, out: &mut Vec<u8>, is_object: bool, _position: usize, run: Children) {
        let (mut text, mut members) = (Vec::new(), Vec::new());
        if !is_object {
            let mut command = self.begin("JSON.ARRAPPEND");
            for (_, element) in run {
                text.clear();
                text::write(&mut text, element);
                command.push(&text);
            }
            return command.write(out);
        }
        for (name, value) in run {
            // A merge would drop the nulls.
            if value.shape() == Shape::Null || removes_members(value) {
                self.merge(out, &mut members);
                text.clear();
                text::write(&mut text, value);
                let len = self.path.len();
                self.set_member(out, name, &text);
                self.path.truncate(len);
            } else {
                members.push(b',');
                text::write_label(&mut members, name);
                text::write(&mut members, value);
            }
        }
        self.merge(out, &mut members);
    }

    fn characters(&mut self, out: &mut Vec<u8>, bytes: &[u8]) {
        let mut text = Vec::new();
        text::write_string(&mut text, bytes);
        self.send(out, "JSON.STRAPPEND", &text);
    }

    fn leave(&mut self, _out: &mut Vec<u8>, _value: Item) {
        self.path.truncate(self.outer_lens.pop().unwrap_or_default());
    }
}
