import { setTimeout as sleep } from 'node:timers/promises';
import { backlogOf } from '../../destinations/sqs-queue.js';
import type { Link } from '../consumer-link.js';
import { queueAttributes } from '../queues.js';
import { Comparison } from './compare.js';
import { type Differences, type Excused, readDifferences } from './differences.js';
import { dropSnapshot, type Snapshot, takeSnapshot } from './snapshot.js';

export interface Reconciliation extends Differences {
  readonly space: string;
  /** What was compared: aggregates, or events for a consumer that keeps no versions. */
  readonly unit: 'aggregate' | 'event';
  readonly compared: number;
  /** Aggregates that moved on before their invariant could be checked. */
  readonly unchecked: number;
}

export interface ReconcileOptions {
  readonly space: string;
  readonly invariant: boolean;
  /** The most differences to list. */
  readonly limit: number;
  /** Gives the aggregates that are behind their chance to catch up, and says which of the rest are only lagging. */
  readonly settle: (comparison: Comparison, snapshot: Snapshot) => Promise<Excused>;
}

export const DEFAULT_WAIT_SECONDS = 30;
const PAUSE_MS = 200;

/** Compares the authority, as it is now, with one space of a consumer. */
export async function reconcile(link: Link, options: ReconcileOptions): Promise<Reconciliation> {
  const { db, description } = link;
  const { space, limit, settle } = options;
  const unit = description.ordering === 'any' ? 'event' : 'aggregate';
  const invariant = options.invariant && description.hasInvariant && unit === 'aggregate';
  const snapshot = await takeSnapshot(link, invariant);
  try {
    const comparison = new Comparison(link, snapshot, space, invariant);
    const excused = (await comparison.pass()) > 0 ? await settle(comparison, snapshot) : 'none';
    const differences = await readDifferences(db, snapshot, excused, limit);
    return { space, unit, compared: snapshot.rows, unchecked: comparison.unchecked, ...differences };
  } finally {
    await dropSnapshot(db, snapshot.id);
  }
}

/**
 * Waits for what is on its way. An event that had left the relay is lost if the consumer still lacks it afterwards,
 * unless its queue had a backlog all that time.
 */
export const waitForConsumer =
  ({ subscription: { destination } }: Link, seconds: number): ReconcileOptions['settle'] =>
  async (comparison) => {
    const end = performance.now() + seconds * 1000;
    let backlogged = true;
    for (let pauseMs = PAUSE_MS; ; pauseMs *= 2) {
      const last = performance.now() >= end;
      backlogged &&= destination.type === 'sqs' && backlogOf(await queueAttributes(destination.queueUrl)).waiting > 0;
      if ((await comparison.pass()) === 0 || last) return backlogged ? 'all' : 'pending';
      await sleep(Math.max(0, Math.min(pauseMs, end - performance.now())));
    }
  };
