// Increments a key every 5 ms, and prints how each attempt ended.
// Usage: node gap.js SLOTWISE PORT ioredis|node-redis OPTIONS-AS-JSON
import { setTimeout } from "node:timers/promises";
import { Cluster } from "ioredis";
import { createCluster } from "redis";
import { seeds } from "./cluster.js";

const [name, options] = [process.argv[4], JSON.parse(process.argv[5])];
const rootNodes = seeds.map((socket) => ({ socket }));
const client = name === "ioredis" ? new Cluster(seeds, options) : createCluster({ rootNodes, ...options });
client.on("error", () => {});
if (name === "node-redis") await client.connect();
for (;;) {
  console.log(await client.incr("a").then(() => "ok", () => "error"));
  await setTimeout(5);
}
