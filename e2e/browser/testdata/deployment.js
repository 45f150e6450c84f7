// Feeds the dashboard's History what a deployment would report, in made-up time, and returns the
// departures of each second. Owners post every 500 to 700 ms when they have news, a reading is up
// to 250 ms old, and polls and their answers come unevenly.
async ({ cap, owners, seconds, outage }) => {
  const { History } = await import("./assets/history.js");
  let seed = 7;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;

  const posts = owners.map(({ from, to, rate }, id) => {
    const born = id * 1234.5 - 86_400_000 * (id === 0);
    const gap = 1000 / rate;
    const posted = [];
    for (let at = from * 1000 + 1; at < to * 1000 + 700; at += 500 + 200 * random()) {
      const sent = Math.floor((Math.min(at, to * 1000 - gap) - from * 1000) / gap) + 1;
      if (sent === posted.at(-1)?.sent) continue;
      const start = from * 1000 - born;
      const last = start + (sent - 1) * gap;
      const run = gap > 1000 ? { run_start_ms: last, sent_before_run: sent - 1 } : { run_start_ms: start, sent_before_run: 0 };
      posted.push({ at, id: `node ${id}`, clock_ms: at - born, accepted: 0, refused: 0, sent, last_sent_ms: last, ...run });
    }
    return posted;
  });

  const history = new History();
  for (let now = -3000; now < seconds * 1000 + 2600; now += 900 + 200 * random()) {
    if (now > outage[0] * 1000 && now < outage[1] * 1000) {
      history.miss();
      continue;
    }
    const read = now - 250 * random();
    const own = { id: "own", age_ms: 0, clock_ms: now + 5000, accepted: 0, refused: 0, sent: 0, last_sent_ms: 0, run_start_ms: 0, sent_before_run: 0 };
    const others = posts.flatMap((posted) => posted.findLast((post) => post.at <= read) ?? []).map((post) => ({ ...post, age_ms: now - post.at }));
    history.add(now + 80 * random(), { depth: 0, rate_per_second: cap, meters: [own, ...others] });
  }
  return history.points(seconds + 5, 1000).filter(({ at }) => at > 0 && at <= seconds * 1000).map((point) => point.sent ?? -1);
}
