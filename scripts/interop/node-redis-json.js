// node-redis's JSON helper, on a cluster and through the router.
// Usage: node node-redis-json.js SLOTWISE PORT
import assert from "node:assert/strict";
import { createClient, createCluster } from "redis";
import { seeds } from "./cluster.js";

const ROUTER = 99;
const order = { id: 7, note: "é", items: [{ sku: "a", price: 19.99 }] };

async function exercise(client, key, other) {
  client.on("error", (error) => assert.fail(error));
  await client.connect();
  const { json } = client;
  assert.equal(await json.set(key, "$", order), "OK");
  assert.deepEqual(await json.get(key), order);
  assert.deepEqual(await json.arrAppend(key, "$.items", { sku: "b", price: 5 }), [2]);
  assert.deepEqual(await json.get(key, { path: "$.items[?(@.price<10)].sku" }), ["b"]);
  assert.deepEqual(await json.numIncrBy(key, "$.id", 1), [8]);
  assert.equal(await json.merge(key, "$", { note: null }), "OK");
  assert.deepEqual(await json.objKeys(key), ["id", "items"]);
  await json.mSet([{ key, path: "$.id", value: 9 }, { key: other, path: "$", value: { id: 10 } }]);
  assert.deepEqual(await json.mGet([other, key], "$.id"), [[10], [9]]);
  assert.deepEqual([await json.del(key), await json.del(other)], [1, 1]);
  await client.close();
}

for (const RESP of [2, 3]) {
  const rootNodes = seeds.map((socket) => ({ socket }));
  await exercise(createCluster({ rootNodes, RESP }), "{order}:1", "{order}:2");
  const socket = { ...seeds[0], port: seeds[0].port + ROUTER };
  await exercise(createClient({ socket, RESP }), "order:a", "order:b");
}
console.log("JSON on a cluster and through the router, in RESP2 and RESP3");
