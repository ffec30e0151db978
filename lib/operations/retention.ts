import { removeExpiredMarkers } from '../consumer/aurora/upkeep.js';
import { call } from '../database/call.js';
import type { Queryable } from '../database/database.js';
import { queryOne } from '../database/query-one.js';
import { pause } from '../waiting.js';
import { guardSlot } from './cdc/mode.js';
import { clearRetiredPartition, retirePartitions, sealIfDue } from './partitions.js';

const BATCH_SIZE = 1000;
// Releasing so many ids is about the work of deleting one event.
const IDS_PER_EVENT = 5;
const RUN_MS = 20_000;
const INTERVAL_MS = 60_000;
// Events that are still stuck cost this many batches a run, however many there are.
const FRUITLESS_REVISITS = 10;

export interface RetentionOptions {
  /** No batch starts after this. @default 20 seconds from now */
  readonly signal?: AbortSignal;
  readonly batchSize?: number;
  readonly onProgress?: (run: RetentionRun) => void;
}

export interface RetentionRun {
  readonly events: number;
  readonly markers: number;
  /** False if the signal ended the run first. The next one carries on from there. */
  readonly finished: boolean;
}

/**
 * Removes old events and expired inbox markers, each batch in a transaction of its own. The relay's role may call it,
 * from any number of places at once.
 */
export async function runRetention(db: Queryable, options: RetentionOptions = {}): Promise<RetentionRun> {
  const { signal = AbortSignal.timeout(RUN_MS), batchSize = BATCH_SIZE, onProgress } = options;
  await guardSlot(db);
  await db.query('SELECT outbox.raise_lane_floors()');
  // A partition that cannot be sealed fails the run, but only after the cleaning.
  const sealing = sealIfDue(db);
  await Promise.allSettled([sealing]);
  await retirePartitions(db, signal);
  const run = await removeInBatches(db, signal, batchSize, onProgress);
  await sealing;
  return run;
}

async function removeInBatches(
  db: Queryable,
  signal: AbortSignal,
  batchSize: number,
  onProgress: RetentionOptions['onProgress'],
): Promise<RetentionRun> {
  const run = { events: 0, markers: 0, finished: false };
  let fruitless = 0;

  async function removeEvents(revisit: boolean): Promise<boolean> {
    const { removed, more } = await queryOne<{ removed: number; more: boolean }>(
      db,
      'SELECT removed, more FROM outbox.remove_old_events(CAST($1 AS integer), CAST($2 AS boolean))',
      [batchSize, revisit],
    );
    run.events += removed;
    return more && !(revisit && removed === 0 && ++fruitless >= FRUITLESS_REVISITS);
  }

  async function removeMarkers(): Promise<boolean> {
    const removed = await removeExpiredMarkers(db, batchSize);
    run.markers += removed;
    return removed === batchSize;
  }

  async function clearPartition(): Promise<boolean> {
    const { removed, more } = await clearRetiredPartition(db, batchSize * IDS_PER_EVENT);
    run.events += removed;
    return more;
  }

  const removeSnapshot = () => call<boolean>(db, 'remove_abandoned_snapshot(CAST($1 AS integer))', [batchSize]);

  // They take turns, so that a long backlog of one kind starves no other.
  const jobs = [() => removeEvents(true), () => removeEvents(false), clearPartition, removeMarkers, removeSnapshot];
  for (let job = jobs.shift(); job; job = jobs.shift()) {
    if (signal.aborted) return run;
    if (await job()) jobs.push(job);
    onProgress?.(run);
  }
  return { ...run, finished: true };
}

/** Runs retention each minute until `signal`, for a relay that has no maintenance function beside it. */
export async function keepRunningRetention(
  db: Queryable,
  signal: AbortSignal,
  onError: (error: unknown) => void,
): Promise<void> {
  do await runRetention(db, { signal }).catch(onError);
  while (await pause(INTERVAL_MS, signal));
}

/** Sets how long delivered events are kept. */
export async function setRetention(db: Queryable, seconds: number): Promise<void> {
  await db.query('UPDATE outbox.retention SET keep_for = make_interval(secs => CAST($1 AS double precision))', [
    seconds,
  ]);
}

export const hasRemovedEvents = async (db: Queryable): Promise<boolean> =>
  (await db.query('SELECT 1 FROM outbox.retention WHERE removed_through_position > 0')).rowCount > 0;
