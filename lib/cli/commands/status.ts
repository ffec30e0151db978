import type { Command } from 'commander';
import type { Database } from '../../database/database.js';
import { deadLetterDepth } from '../../operations/queues.js';
import { readSignals, type Signals, type SubscriptionSignals } from '../../operations/signals.js';
import { pause } from '../../waiting.js';
import { explain } from '../explain.js';
import { type Output, table } from '../output.js';
import type { Session } from '../session.js';
import { count, duration, number } from '../text.js';
import { describeCdc } from './cdc.js';

const WATCH_INTERVAL_MS = 2000;
// Past this many deliveries the figures are estimates, so that a watch adds little to the load of an outage.
const EXACT_UP_TO = 400_000;

interface SubscriptionStatus extends SubscriptionSignals {
  /** Null if it has no dead-letter queue, or that could not be asked. */
  readonly deadLetters: number | null;
  readonly deadLettersError?: string;
}

interface Status extends Signals {
  readonly subscriptions: SubscriptionStatus[];
}

export function statusCommand(program: Command, session: Session): void {
  program
    .command('status')
    .description("show each subscription's backlog, and whether a relay is running")
    .option('--watch', 'refresh every two seconds')
    .action(async ({ watch }: { watch?: boolean }) => {
      const signal = watch ? session.terminal.stopSignal() : AbortSignal.abort();
      const db = await session.database();
      const show = async () => {
        const status = await readStatus(db);
        if (watch) session.output.clearScreen();
        session.output.result(status, describe(status, session.output));
      };
      await show();
      while (await pause(WATCH_INTERVAL_MS, signal)) {
        // A watch is most wanted during a failover, so it outlasts one.
        await show().catch((error: unknown) => session.output.note(`error: ${explain(error)}`));
      }
    });
}

async function readStatus(db: Database): Promise<Status> {
  const signals = await readSignals(db, { exactUpTo: EXACT_UP_TO });
  const withDepth = async (subscription: SubscriptionSignals): Promise<SubscriptionStatus> => {
    try {
      const depth = await deadLetterDepth(subscription.destination);
      return { ...subscription, deadLetters: depth === null ? null : depth + subscription.gatheredDeadLetters };
    } catch (error) {
      return { ...subscription, deadLetters: null, deadLettersError: explain(error) };
    }
  };
  return { ...signals, subscriptions: await Promise.all(signals.subscriptions.map(withDepth)) };
}

function describe({ subscriptions, relays, cdc }: Status, { hint }: Output): string[] {
  const heartbeat = relays.heartbeatSeconds === null ? '' : `, last heartbeat ${duration(relays.heartbeatSeconds)} ago`;
  const relayLine = `${relays.running > 0 ? `${count(relays.running, 'relay')} running` : 'No relay is running'}${heartbeat}.`;
  if (subscriptions.length === 0) {
    return [relayLine, hint('There is no subscription. Add one with: outbox subscribe NAME --queue-url URL')];
  }
  const rows = subscriptions.map((each) => [
    each.name,
    [
      each.paused && each.state === 'active' ? 'paused' : each.state,
      each.eventsPerSecond && `(${each.eventsPerSecond}/s)`,
    ]
      .filter(Boolean)
      .join(' '),
    `${each.estimated ? '~' : ''}${number(each.pending)}`,
    each.pending > 0 ? duration(each.oldestPendingSeconds) : null,
    each.parked,
    each.behindParked,
    each.deadLettersError ? '?' : each.deadLetters,
  ]);
  const notes = subscriptions.flatMap((each) => remarks(each).map((remark) => `${each.name}: ${remark}`));
  return [
    relayLine,
    ...(cdc ? [hint(describeCdc(cdc))] : []),
    '',
    ...table(['subscription', 'state', 'pending', 'oldest', 'parked', 'behind parked', 'dead letters'], rows),
    ...(notes.length > 0 ? ['', ...notes.map(hint)] : []),
  ];
}

function remarks({ name, lastError, ...each }: SubscriptionStatus): string[] {
  return [
    lastError && `last error, ${duration(each.lastErrorSeconds ?? 0)} ago: ${lastError}`,
    each.parked > 0 && `see what is parked with: outbox parked ${name}`,
    each.deadLetters && `see its dead letters with: outbox dlq list ${name}`,
    each.deadLettersError && `dead letters could not be counted. ${each.deadLettersError}`,
    each.state === 'removed' &&
      `keeps its work, and all newer events, until: outbox unsubscribe ${name} --discard --reason TEXT`,
  ].filter((remark) => typeof remark === 'string');
}
