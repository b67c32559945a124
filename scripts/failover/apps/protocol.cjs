// The line protocol, for the Node.js applications.
const { createInterface } = require("node:readline");
const { setImmediate } = require("node:timers/promises");

const WATCH_ATTEMPTS = 3;

exports.seed = { host: "127.0.0.1", port: Number(process.argv[2]) };
exports.settings = JSON.parse(process.argv[3]);
exports.SCRIPT = "return redis.call('RPUSH', KEYS[1], ARGV[1])";

function answer(number, result) {
  const text = result instanceof Error ? `${result.constructor.name}: ${result.message}` : result;
  console.log(`${number} ${Date.now() / 1000} ${text}`.replaceAll("\n", " "));
}

// Either would end a process that does not listen for it.
exports.reportErrorEvent = (error) => answer("error-event", error);
process.on("unhandledRejection", (error) => answer("unhandled-rejection", error));

/** Makes an operation that starts all its commands at once, and awaits none before the next. */
exports.burst = (send) => (commands) =>
  Promise.all(commands.map((command) => send(...command).catch((error) => error)));

/**
 * Makes the `watch` operation. `attempt` gives the length that it read and the reply to its push,
 * which is missing after a conflict. Loops take turns, since WATCH belongs to a connection.
 */
exports.watchLoop = (attempt) => {
  let turn = Promise.resolve();
  async function loop(command) {
    for (let attempts = 0; attempts < WATCH_ATTEMPTS; attempts++) {
      const [length, reply] = await attempt(...command);
      if (reply) return reply === length + 1 ? reply : new Error("WATCH missed a write");
    }
    return 0;
  }
  return ([command]) => (turn = turn.then(() => loop(command)).catch((error) => error)).then((result) => [result]);
};

/** Each operation takes `[key, number]` pairs, and gives a reply or an error for each. */
exports.serve = async (operations) => {
  console.log("ready");
  for await (const line of createInterface({ input: process.stdin })) {
    const [first, operation, ...keys] = line.split(" ");
    const commands = keys.map((key, index) => [key, String(Number(first) + index)]);
    operations[operation](commands)
      .catch((error) => commands.map(() => error))
      .then((results) => commands.forEach(([, number], index) => answer(number, results[index])));
    // Libraries keep the order between kinds of operation only across turns of the event loop.
    await setImmediate();
  }
  process.exit();
};
