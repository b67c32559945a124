// Keys, one to a line, read as `slotwise keyslot --file` reads them. A key is a string of bytes, one to a character.

import { SLOTS } from "./common.js";

const BLANKS = /^[ \t\r\f]+|[ \t\r\f]+$/g;
/** On a terminal, `redis-cli` prints a list as `1) "key"`. */
const ITEM_NUMBER = /^\d+\) (?=".*"$)/s;
const ESCAPES = { n: "\n", r: "\r", t: "\t", b: "\b", a: "\x07" };
const CRC_TABLE = Array.from({ length: 256 }, (_, byte) => {
  let crc = byte << 8;
  for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  return crc;
});

const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];
export const toBytes = (text) => text.replace(/[^\0-\x7f]{1,1000}/gu, (run) => String.fromCharCode(...encoder.encode(run)));
export const toText = (key) => decoder.decode(Uint8Array.from(key, (byte) => byte.charCodeAt(0)));

/** Takes off the quotes in which `redis-cli` prints a key. */
function unquote(line) {
  if (/^'(\\'|\\(?!')|[^'\\])*'$/s.test(line)) return line.slice(1, -1).replaceAll("\\'", "'");
  if (!/^"(\\.|[^"\\])*"$/s.test(line)) return line;
  return line.slice(1, -1).replace(/\\(?:x([0-9a-fA-F]{2})|(.))/gs, (_, hex, letter) =>
    hex ? String.fromCharCode(parseInt(hex, 16)) : ESCAPES[letter] ?? letter);
}

/** `start` and `end` bound the part that is hashed. */
function locate(line) {
  const key = unquote(toBytes(line).replace(ITEM_NUMBER, ""));
  const open = key.indexOf("{");
  const close = open < 0 ? -1 : key.indexOf("}", open);
  const isTagged = close > open + 1;
  const [start, end] = isTagged ? [open + 1, close] : [0, key.length];
  let crc = 0;
  for (let at = start; at < end; at++) crc = ((crc << 8) & 0xffff) ^ CRC_TABLE[(crc >> 8) ^ key.charCodeAt(at)];
  return { line, key, start, end, tag: isTagged ? key.slice(start, end) : null, slot: crc % SLOTS };
}

export const keysIn = (text) =>
  text.split(/\r\n?|\n/).map((line) => line.replace(BLANKS, "")).filter(Boolean).map(locate);
