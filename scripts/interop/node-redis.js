// node-redis's cluster client with default settings, counting through a switchover and a reshard.
// Usage: node node-redis.js SLOTWISE PORT
import assert from "node:assert/strict";
import { createCluster } from "redis";
import { countThrough, moveAway, seeds, switchOver } from "./cluster.js";

const cluster = createCluster({ rootNodes: seeds.map((socket) => ({ socket })) });
cluster.on("error", (error) => assert.fail(error));
await cluster.connect();
const key = "node:count";
const count = await countThrough(() => cluster.incr(key), async () => {
  await switchOver(key);
  await moveAway(key, "atomic");
  await moveAway(key, "keys");
});
console.log(`${count} increments across a switchover and a reshard in each mode`);
await cluster.close();
