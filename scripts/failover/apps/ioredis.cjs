const { once } = require("node:events");
const { Cluster } = require("ioredis");
const { SCRIPT, burst, reportErrorEvent, seed, serve, settings, watchLoop } = require("./protocol.cjs");

async function connect() {
  const client = new Cluster([seed], settings).on("error", reportErrorEvent);
  await once(client, "ready");
  return client;
}

/** Gives nothing if a transaction met a conflict. */
async function pushAll(batch, commands) {
  for (const command of commands) batch.rpush(...command);
  return (await batch.exec())?.map(([error, reply]) => error ?? reply);
}

connect().then((client) => {
  // On the shared client, a WATCH would abort the transactions of other requests.
  let connecting;
  serve({
    incr: burst((key) => client.incr(key)),
    push: burst((key, number) => client.rpush(key, number)),
    script: burst((key, number) => client.eval(SCRIPT, 1, key, number)),
    pipeline: (commands) => pushAll(client.pipeline(), commands),
    multi: (commands) => pushAll(client.multi(), commands),
    watch: watchLoop(async (key, number) => {
      const watcher = await (connecting ??= connect());
      await watcher.watch(key);
      const length = await watcher.llen(key);
      const reply = (await pushAll(watcher.multi(), [[key, number]]))?.[0];
      if (reply instanceof Error) throw reply;
      return [length, reply];
    }),
  });
});
