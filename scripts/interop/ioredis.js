// ioredis's Cluster with default settings: commands, a pipeline, Pub/Sub, and counting through a
// switchover. Usage: node ioredis.js SLOTWISE PORT
import assert from "node:assert/strict";
import { once } from "node:events";
import { Cluster } from "ioredis";
import { countThrough, seeds, switchOver } from "./cluster.js";

const cluster = new Cluster(seeds);
const numbers = Array.from({ length: 1000 }, (_, number) => String(number));
await Promise.all(numbers.map((number) => cluster.set(`io:${number}`, number)));
assert.deepEqual(await Promise.all(numbers.map((number) => cluster.get(`io:${number}`))), numbers);

const queue = "io:{film}:waiting";
const replies = await cluster.pipeline().zadd(queue, 2, "b", 1, "a").zrank(queue, "b").exec();
assert.deepEqual(replies, [[null, 2], [null, 1]]);

const subscriber = new Cluster(seeds);
await subscriber.subscribe("io:news");
for (const node of cluster.nodes("master")) {
  const arrival = once(subscriber, "message");
  await node.publish("io:news", node.options.port);
  assert.deepEqual(await arrival, ["io:news", String(node.options.port)]);
}

const count = await countThrough(() => cluster.incr("io:count"), () => switchOver("io:count"));
console.log(`${count} increments across a switchover`);
cluster.disconnect();
subscriber.disconnect();
