import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { OutboxError } from '../../errors.js';
import {
  cancelReplays,
  listReplays,
  planReplay,
  type Replay,
  type ReplayRequest,
  startReplay,
} from '../../operations/replay/replays.js';
import { list, moment, nonBlank, positiveNumber } from '../arguments.js';
import { table } from '../output.js';
import type { Session } from '../session.js';
import { count, number } from '../text.js';

interface Time {
  readonly at: Date;
  readonly words: string;
}

interface Options {
  readonly all?: boolean;
  readonly since?: Time;
  readonly until?: Time;
  readonly aggregateType?: string[];
  readonly aggregateId?: string[];
  readonly eventType?: string[];
  readonly partial?: boolean;
  readonly rate?: number;
  readonly dryRun?: boolean;
  readonly wait?: boolean;
  readonly status?: boolean;
  readonly cancel?: boolean;
}

const FILTERS = ['since', 'until', 'aggregateType', 'aggregateId', 'eventType'] as const;
const STARTING = [...FILTERS, 'all', 'partial', 'rate', 'dryRun'];
const POLL_MS = 500;

const time = (text: string): Time => ({ at: moment(text), words: text.trim().toLowerCase() });
// An id may hold a comma.
const repeated = (text: string, earlier: readonly string[] = []) => [...earlier, nonBlank(text)];

export function replayCommand(program: Command, session: Session): void {
  program
    .command('replay <name>')
    .description('send retained events to a subscription again')
    .addOption(new Option('--all', 'every event that the subscription matches').conflicts([...FILTERS]))
    .option('--since <time>', 'from this time on, or this long ago', time)
    .option('--until <time>', 'before this time', time)
    .option('--aggregate-type <types>', 'only these aggregate types', list)
    .option('--aggregate-id <id>', 'only this aggregate; may be repeated', repeated)
    .option('--event-type <types>', 'only these event types', list)
    .option('--partial', 'send what is left even if retention has removed some')
    .option('--rate <per-second>', 'the most events a second', positiveNumber)
    .option('--dry-run', 'count the events and send none')
    .option('--wait', 'show progress until the relays have sent them')
    .addOption(new Option('--status', 'show how far its replays are').conflicts(STARTING))
    .addOption(new Option('--cancel', 'stop its replays').conflicts([...STARTING, 'status', 'wait']))
    .action(async (name: string, options: Options) => {
      if (options.cancel) return cancel(session, name);
      if (options.status) return show(session, name, options.wait);
      return start(session, name, options);
    });
}

function requestOf(options: Options): ReplayRequest {
  const [since, until] = [options.since?.at, options.until?.at];
  if (!options.all && FILTERS.every((filter) => options[filter] === undefined)) {
    throw new OutboxError(
      'Say which events: --all, or --since, --until, --aggregate-type, --aggregate-id, --event-type.',
    );
  }
  if (since && until && since >= until) throw new OutboxError('--since must be earlier than --until.');
  const { aggregateType: aggregateTypes, aggregateId: aggregateIds, eventType: eventTypes, partial } = options;
  const period = JSON.stringify([options.since?.words, options.until?.words]);
  return { since, until, period, aggregateTypes, aggregateIds, eventTypes, partial, eventsPerSecond: options.rate };
}

async function start(session: Session, given: string, options: Options): Promise<void> {
  const request = requestOf(options);
  const { db, subscription } = await session.subscription(given);
  const { name } = subscription;
  const running = (await listReplays(db, subscription)).some(({ state }) => state === 'running');
  // Retention follows a running replay, which must not keep the same command from finding it.
  const { events } = await planReplay(db, subscription, {
    ...request,
    partial: request.partial || (running && !options.dryRun),
  });
  if (options.dryRun) {
    return session.output.result({ name, events, dryRun: true }, `Would send ${count(events, 'event')} to ${name}.`);
  }
  if (events > 0) await session.confirm(`This sends ${count(events, 'event')} to ${name} again.`);
  const started = await startReplay(db, subscription, request, session.operator);
  if (!started) return session.output.result({ name, events: 0 }, 'No stored event matches, so nothing was sent.');

  if (subscription.paused) session.output.note(`${name} is paused. The replay starts with: outbox resume ${name}`);
  if (options.wait) return show(session, name, true);
  session.output.result({ name, ...started }, [
    `Replay ${started.id} of ${count(started.events, 'event')} ${started.resumed ? 'was already under way' : 'has started'}. A relay sends them.`,
    session.output.hint(`Follow it with: outbox replay ${name} --status`),
  ]);
}

const isMoving = ({ state, pending, parked }: Replay) => state === 'running' || pending > parked;

async function show(session: Session, name: string, wait = false): Promise<void> {
  const { db, subscription } = await session.subscription(name);
  let replays = await listReplays(db, subscription);
  for (let next = replays.find(isMoving); wait && next; next = replays.find(isMoving)) {
    session.output.progress(`Replay ${next.id}: sent ${number(next.sent)} of ${count(next.events, 'event')}`);
    await sleep(POLL_MS);
    replays = await listReplays(db, subscription);
  }
  const rows = replays.map(({ id, state, events, sent, pending, parked }) => {
    const shown = state === 'done' && pending > 0 ? (pending > parked ? 'running' : 'parked') : state;
    return [String(id), shown, events, sent, parked];
  });
  session.output.result(
    { name: subscription.name, replays },
    rows.length > 0
      ? table(['replay', 'state', 'events', 'sent', 'parked'], rows)
      : `${subscription.name} has had no replay.`,
  );
}

async function cancel(session: Session, name: string): Promise<void> {
  const { db, subscription } = await session.subscription(name);
  const running = (await listReplays(db, subscription)).filter(({ state }) => state === 'running').length;
  if (running > 0) {
    await session.confirm(`This stops ${count(running, 'replay')}, and lets retention remove what was not yet sent.`);
  }
  const cancelled = await cancelReplays(db, subscription, session.operator);
  session.output.result(
    { name: subscription.name, cancelled },
    cancelled > 0
      ? `Cancelled ${count(cancelled, 'replay')}. The events that were already queued are still sent.`
      : `${subscription.name} has no replay that is running.`,
  );
}
