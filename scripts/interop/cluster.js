// The cluster under test, as named on the command line.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";

const [binary, port] = process.argv.slice(2);
export const seeds = [{ host: "127.0.0.1", port: Number(port) }];

async function slotwise(...words) {
  const options = ["--cluster", `127.0.0.1:${port}`, "--json"];
  return JSON.parse((await promisify(execFile)(binary, [...words, ...options])).stdout);
}

/** Hands the shard that holds `key` to its replica. */
export async function switchOver(key) {
  const { keys } = await slotwise("keyslot", key);
  return slotwise("failover", "--shard", String(keys[0].shard));
}

/** Moves the slot of `key` to another shard. */
export async function moveAway(key, mode) {
  const [{ shard, slot }] = (await slotwise("keyslot", key)).keys;
  const other = (await slotwise("status")).shards.find(({ id }) => id !== shard);
  return slotwise("reshard", "--slots", String(slot), "--to", other.nodes[0].id, "--mode", mode);
}

/** Counts from 1 until well after `change` has ended. Any error, gap or repeat fails. */
export async function countThrough(increment, change) {
  let count = 0;
  let changed = false;
  const changing = change().then(() => (changed = true));
  for (let afterwards = 0; afterwards < 100; afterwards += changed) {
    assert.equal(await increment(), ++count);
  }
  await changing;
  return count;
}
