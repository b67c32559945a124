// BullMQ. Each step is a flow: a parent in one queue that waits for two children in another.
// Usage: node bullmq.js [work]
import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { FlowProducer, QueueEvents, Worker } from "bullmq";

const options = { connection: { url: process.env.REDIS_URL } };
const complain = (...details) => console.error(...details);
const record = ({ name, data }) => appendFileSync(process.env.LEDGER, `${data.step} ${name}\n`);

async function child(job) {
  record(job);
  return job.data.step;
}

async function parent(job) {
  assert.deepEqual(Object.values(await job.getChildrenValues()), [job.data.step, job.data.step]);
  record(job);
}

if (process.argv[2] === "work") {
  for (const [queue, work] of Object.entries({ children: child, parents: parent })) {
    new Worker(queue, work, { ...options, concurrency: 5 }).on("error", complain);
    new QueueEvents(queue, options).on("error", complain).on("failed", complain);
  }
} else {
  const flows = new FlowProducer(options).on("error", complain);
  for await (const line of createInterface({ input: process.stdin })) {
    const data = { step: Number(line) };
    const children = [
      { name: "left", queueName: "children", data },
      { name: "right", queueName: "children", data, opts: { delay: 20 } },
    ];
    await flows.add({ name: "parent", queueName: "parents", data, children });
    console.log("ok");
  }
}
