const { WatchError, createCluster } = require("redis");
const { SCRIPT, burst, reportErrorEvent, seed, serve, settings, watchLoop } = require("./protocol.cjs");

async function connect() {
  const client = createCluster({ rootNodes: [{ socket: seed }], ...settings });
  await client.on("error", reportErrorEvent).connect();
  return client;
}

const pushAll = (batch, commands) => commands.reduce((batch, command) => batch.rPush(...command), batch);

connect().then((client) => {
  // On the shared client, a WATCH would abort the transactions of other requests.
  let connecting;
  serve({
    incr: burst((key) => client.incr(key)),
    push: burst((key, number) => client.rPush(key, number)),
    script: burst((key, number) => client.eval(SCRIPT, { keys: [key], arguments: [number] })),
    pipeline: async (commands) => pushAll(client.multi(), commands).execAsPipeline(),
    multi: async (commands) => pushAll(client.multi(), commands).exec(),
    watch: watchLoop(async (key, number) => {
      const watcher = await (connecting ??= connect());
      // A node's own client follows no redirection, so a routed command first renews the map.
      await watcher.rPushX(`${key}:absent`, number);
      const node = await watcher.getNodeClientForKey(key);
      await node.watch(key);
      const length = await node.lLen(key);
      try {
        return [length, ...(await node.multi().rPush(key, number).exec())];
      } catch (error) {
        if (error instanceof WatchError) return [length];
        throw error;
      }
    }),
  });
});
