// The cluster under test, as named on the command line.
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
