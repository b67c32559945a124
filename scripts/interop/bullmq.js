// BullMQ completes jobs with delays, priorities and retries across a switchover, and loses none.
// Usage: node bullmq.js SLOTWISE PORT
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";
import { Cluster } from "ioredis";
import { seeds, switchOver } from "./cluster.js";

const JOBS = 10_000;
const BATCH = 100;
const NAME = "{jobs}";
const failsOnce = (number) => number % 10 === 0;

const connection = new Cluster(seeds);
const queue = new Queue(NAME, { connection });
const completions = new Array(JOBS).fill(0);
const errors = [];
let completed = 0;
let retried = 0;
let switching;

const worker = new Worker(
  NAME,
  async ({ data: { number }, attemptsMade }) => {
    if (failsOnce(number) && attemptsMade === 0) throw new Error("first attempt");
  },
  { connection, concurrency: 50 },
);
worker.on("error", (error) => errors.push(error));
worker.on("failed", () => retried++);
worker.on("completed", ({ data: { number } }) => {
  completions[number]++;
  if (++completed === JOBS / 4) switching = switchOver(NAME).then(() => completed);
});

for (let first = 0; first < JOBS; first += BATCH) {
  const numbers = Array.from({ length: BATCH }, (_, index) => first + index);
  await Promise.all(
    numbers.map((number) => {
      const options = { attempts: 2, priority: number % 3, delay: number % 7 === 0 ? 200 : 0 };
      return queue.add("job", { number }, options);
    }),
  );
}
while (completed < JOBS && errors.length === 0) await sleep(50);

assert.deepEqual(errors, []);
assert.ok((await switching) < JOBS, "the switchover came too late to prove anything");
assert.ok(completions.every((times) => times === 1));
assert.equal(retried, JOBS / 10);
assert.equal(await queue.getCompletedCount(), JOBS);
console.log(`${completed} jobs, ${retried} retried, switchover done at job ${await switching}`);
await worker.close();
await queue.close();
connection.disconnect();
