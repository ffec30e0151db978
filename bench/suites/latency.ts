import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { enqueue } from '../../lib/producer/enqueue.js';
import { batchCaller, entryFor } from '../contenders/batching-sender.js';
import type { Job } from '../contenders/contender.js';
import { overDataApi } from '../harness/data-api.js';
import { installOutbox, withCdc } from '../harness/outbox-database.js';
import { Runner } from '../harness/runner.js';
import { startSink } from '../harness/sink.js';
import { type Check, inTurns, median, percentile, type Row, ratio, type Suite } from '../harness/suite.js';

const PER_SECOND = 200;
const WARM_UP_EVENTS = 400;
const AGGREGATES = 500;
const payload = { status: 'PAID', note: 'x'.repeat(470) };

interface Pace {
  readonly events: number;
  readonly handOverMs: number;
}

// The first relay serves its full minute, so the slot has as much WAL to decode again as when deployed.
const DEPLOYED: Pace = { events: 60 * PER_SECOND, handOverMs: 60_000 };
const HURRIED: Pace = { events: 10 * PER_SECOND, handOverMs: 3000 };

interface Relays {
  readonly job: Job;
  readonly environment?: Record<string, string>;
}

/** Milliseconds from COMMIT's answer to the queue's answer. Without `relays`, the producer sends after its commit. */
async function measure(url: string, pace: Pace, relays?: Relays) {
  const events = WARM_UP_EVENTS + pace.events;
  const committedAt = new Map<string, number>();
  const answeredAt = new Map<string, number>();
  const sink = await startSink({ onAnswered: (id) => answeredAt.has(id) || answeredAt.set(id, performance.now()) });
  const stopRelays = relays && (await handOverInTurn(relays, pace, sink.endpoint));
  const sendDirectly = relays ? undefined : batchCaller(sink.endpoint);
  const pool = new pg.Pool({ connectionString: url });

  async function pay(number: number): Promise<void> {
    const aggregateId = `a${number % AGGREGATES}`;
    const client = await pool.connect();
    await client.query('BEGIN');
    const event = await enqueue(client, { aggregateType: 'order', aggregateId, eventType: 'OrderPaid', payload });
    await client.query('COMMIT');
    if (number >= WARM_UP_EVENTS) committedAt.set(event.eventId, performance.now());
    client.release();
    await sendDirectly?.([entryFor(aggregateId, Number(event.aggregateVersion), JSON.stringify(payload))]);
  }

  const start = performance.now();
  const payments: Promise<void>[] = [];
  for (let number = 0; number < events; number++) {
    await sleep(Math.max(0, start + (number * 1000) / PER_SECOND - performance.now()));
    payments.push(pay(number));
  }
  await Promise.all([...payments, sink.until(events)]);
  await Promise.all([stopRelays?.(), pool.end()]);
  sink.stop();
  if (sink.order.outOfOrder > 0) throw new Error('Events arrived out of order.');
  const latencies = [...committedAt].map(([id, at]) => (answeredAt.get(id) as number) - at);
  return { p50: median(latencies), p99: percentile(latencies, 0.99), worst: Math.max(...latencies) };
}

/** Two processes take turns as the scheduled relay, as two warm Lambda sandboxes would. */
async function handOverInTurn({ job, environment }: Relays, pace: Pace, endpoint: string) {
  const load = () => Runner.load('outbox', { ...environment, AWS_ENDPOINT_URL_SQS: endpoint });
  const runners = [await load(), await load()];
  const tick = () => runners.reverse()[0]?.start({ ...job, kind: 'scheduled' });
  const schedule = setInterval(tick, pace.handOverMs);
  tick();
  return () => {
    clearInterval(schedule);
    return Promise.all(runners.map((runner) => runner.kill()));
  };
}

export const latencySuite: Suite = async ({ databases, rounds }) => {
  const installed = (use: (url: string) => ReturnType<typeof measure>) => () =>
    databases.borrow((url) => installOutbox(url).then(() => use(url)));
  const polling = (pace: Pace) => installed((url) => measure(url, pace, { job: { url } }));
  const cdc = (pace: Pace) => () =>
    databases.borrow((url) => withCdc(url, 1, () => measure(url, pace, { job: { url } })));
  const runs = await inTurns(rounds, {
    pgDeployed: polling(DEPLOYED),
    cdcDeployed: cdc(DEPLOYED),
    direct: installed((url) => measure(url, HURRIED)),
    pg: polling(HURRIED),
    cdc: cdc(HURRIED),
    dataApi: installed((url) => overDataApi(url, (reach) => measure(url, HURRIED, reach))),
  });
  type Name = keyof typeof runs;
  const each = (name: Name, figure: 'p50' | 'p99' | 'worst') => runs[name].map((run) => run[figure]);
  const p99Over = (name: Name, base: Name) => ratio(each(name, 'p99'), each(base, 'p99'));
  const row = (work: string, name: Name, ...checks: Check[]): Row => ({
    work,
    unit: 'ms at p99',
    samples: each(name, 'p99'),
    checks: [
      ...checks,
      { value: median(each(name, 'p50')), of: ' ms at p50' },
      { value: median(each(name, 'worst')), of: ' ms at worst' },
    ],
  });
  return [
    row('A direct send after commit', 'direct'),
    row('`pg`, a hand-over each minute', 'pgDeployed'),
    row('CDC, the same', 'cdcDeployed', { value: p99Over('cdcDeployed', 'pgDeployed'), of: 'x polling', atMost: 1 }),
    row('`pg`, a hand-over every 3 s', 'pg', { value: p99Over('pg', 'direct'), of: 'x a direct send', atMost: 3 }),
    row('Data API, the same', 'dataApi', { value: p99Over('dataApi', 'direct'), of: 'x a direct send', atMost: 10 }),
    row('CDC, the same', 'cdc', { value: p99Over('cdc', 'pg'), of: 'x polling', atMost: 1 }),
  ];
};
