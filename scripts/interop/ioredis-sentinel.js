// ioredis as a Sentinel client with default settings, through a switchover and then a crash.
// Usage: node ioredis-sentinel.js SLOTWISE PORT SENTINEL-PORT
import assert from "node:assert/strict";
import { Redis } from "ioredis";
import { countThrough, switchOver } from "./cluster.js";

const sentinels = [{ host: "127.0.0.1", port: Number(process.argv[4]) }];
const client = new Redis({ sentinels, name: "shard-1" });
// It reports each refused connection, and tries again by itself.
client.on("error", () => {});
const primary = async () => Number((await client.info("server")).match(/process_id:(\d+)/)[1]);

const first = await primary();
const count = await countThrough(() => client.incr("io:count"), () => switchOver("io:count"));
const second = await primary();
assert.notEqual(second, first);
process.kill(second, "SIGKILL");
while ((await primary()) === second);
assert.equal(await client.incr("io:count"), count + 1);
console.log(`${count} increments across a switchover, kept through a crash`);
client.disconnect();
