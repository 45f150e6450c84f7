// Sends jobs to the partner through one Node.js peer, and prints its own figures as JSON.
// Usage: node peers.js bullmq|bullmq-smooth|bottleneck RATE COUNT WORKERS BODY_BYTES PARTNER_ADDR REDIS_ADDR
// RATE 0 lifts the limit.
const crypto = require("node:crypto");
const http = require("node:http");
const { Queue, Worker } = require("bullmq");
const Bottleneck = require("bottleneck");
const Redis = require("ioredis");

const peer = process.argv[2];
const [rate, count, workers, bodyBytes] = process.argv.slice(3, 7).map(Number);
const [partner, connection] = process.argv.slice(7).map((addr) => ({ host: addr.split(":")[0], port: Number(addr.split(":")[1]) }));
const agent = new http.Agent({ keepAlive: true });
const jobs = Array.from({ length: count }, (_, i) => ({
  path: `/job/${i}`,
  body: crypto.randomBytes(bodyBytes).toString("base64url").slice(0, bodyBytes),
}));

const send = (job) =>
  new Promise((resolve, reject) => {
    const options = { ...partner, path: job.path, method: "POST", agent };
    http.request(options, (res) => res.resume().on("end", resolve)).on("error", reject).end(job.body);
  });

async function bullmq(limiter) {
  const redis = new Redis(connection);
  const used = async () => Number(/used_memory:(\d+)/.exec(await redis.info("memory"))[1]);
  const queue = new Queue("peer", { connection });
  await queue.waitUntilReady();
  const [before, start] = [await used(), performance.now()];
  for (let first = 0; first < count; first += 1000) {
    await queue.addBulk(jobs.slice(first, first + 1000).map((data) => ({ name: "j", data, opts: { removeOnComplete: true } })));
  }
  const enqueue_per_second = (count * 1000) / (performance.now() - start);
  const redis_bytes_per_job = ((await used()) - before) / count;
  await new Promise((resolve) => {
    let done = 0;
    new Worker("peer", (job) => send(job.data), { connection, concurrency: workers, limiter })
      .on("completed", () => ++done === count && resolve());
  });
  return { enqueue_per_second, redis_bytes_per_job };
}

async function bottleneck() {
  const limiter = new Bottleneck({
    id: "peer", datastore: "ioredis", clearDatastore: true, clientOptions: connection,
    minTime: rate ? 1000 / rate : 0,
  });
  await Promise.all(jobs.map((job) => limiter.schedule(send, job)));
  return {};
}

const perTick = Math.ceil(rate / 1000); // BullMQ's window is whole milliseconds
const run = {
  bullmq: () => bullmq(rate ? { max: rate, duration: 1000 } : undefined),
  "bullmq-smooth": () => bullmq(rate ? { max: perTick, duration: (1000 * perTick) / rate } : undefined),
  bottleneck,
}[peer];
run().then((figures) => { console.log(JSON.stringify(figures)); process.exit(0); });
