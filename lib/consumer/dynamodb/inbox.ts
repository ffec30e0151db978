import { DynamoDBClient, type TransactWriteItem } from '@aws-sdk/client-dynamodb';
import { OutboxError } from '../../errors.js';
import { answerWithin } from '../../waiting.js';
import type { Inbox, InboxRules } from '../inbox.js';
import { type Message, readMessage } from '../message.js';
import { changesFor, letGo, revise } from './changes.js';
import { collectWrites } from './handler-writes.js';
import {
  FIRST_PART_KEY,
  type HeldItem,
  heldKey,
  type MarkerItem,
  markerKey,
  type PartItem,
  type ProgressItem,
  partKeys,
  progressKey,
} from './items.js';
import { fingerprintOf, judge, type Known, reachedVersion } from './judge.js';
import { InboxTable } from './table.js';
import type { Write } from './write.js';

/** Each lost race is another invocation's progress on the same aggregate, so few are ever needed. */
const MAX_RACES = 50;

export const defaultClient = () => new DynamoDBClient({ cacheMiddleware: true, requestHandler: answerWithin(5000) });

/** One read serves a whole batch, which spares duplicates the handler. After that an event costs one transaction. */
export function dynamoDbInbox(
  client: DynamoDBClient,
  tableName: string,
  rules: InboxRules,
  expected: readonly Message[],
): Inbox<Write> {
  const { space, ordering } = rules;
  const table = new InboxTable(client, tableName);
  // Under `any` the progress only tells of events that were held while the consumer was strict.
  const usualKeys = (message: Message) => [markerKey(space, message.eventId), progressKey(space, message)];
  let readAhead: Promise<void> | undefined;

  /** Runs `attempt` on what is known, and again on fresh items for as long as it returns `undefined`. */
  async function optimistically<Result>(message: Message, attempt: (known: Known) => Promise<Result | undefined>) {
    const itsHeldKey = heldKey(space, message, message.version);
    readAhead ??= table.load(expected.flatMap(usualKeys));
    await readAhead;
    for (let race = 0; race < MAX_RACES; race++) {
      await table.load(usualKeys(message));
      const progress = table.get<ProgressItem>(progressKey(space, message));
      // Read after the progress, so that the condition on its revision covers this item too.
      table.forget([itsHeldKey]);
      if (progress?.heldCount) await table.load([itsHeldKey]);
      const marker = table.get<MarkerItem>(markerKey(space, message.eventId));
      const result = await attempt({ marker, progress, held: table.get(itsHeldKey) });
      if (result !== undefined) return result;
      table.forget(usualKeys(message));
    }
    throw new OutboxError('Other invocations keep changing this aggregate in the inbox.');
  }

  return {
    receive(message, apply) {
      const fingerprint = message.substitute ? undefined : fingerprintOf(message);
      let ran: { after: bigint; writes: TransactWriteItem[] } | undefined;
      return optimistically(message, async (known) => {
        const verdict = judge(message, fingerprint, ordering, known);
        const after = reachedVersion(known.progress);
        // The handler runs again only if another version was applied meanwhile, since it may have read that one's writes.
        if (verdict === 'apply' && ran?.after !== after) ran = { after, writes: await collectWrites(apply) };
        const changes = changesFor(message, fingerprint, verdict, known, rules);
        if (!(await table.commit(changes, verdict === 'apply' ? ran?.writes : []))) return undefined;
        const heldCount = table.get<ProgressItem>(progressKey(space, message))?.heldCount ?? 0;
        return { verdict, unblocked: heldCount > (verdict === 'held' ? 1 : 0) };
      });
    },

    async nextHeld(aggregate, under) {
      const items = await table.first(2, progressKey(space, aggregate).pk, FIRST_PART_KEY);
      const [progress, held] = items as [ProgressItem?, HeldItem?];
      if (!held) return undefined;
      const reached = reachedVersion(progress);
      const gap = { appliedVersion: reached < 0 ? undefined : reached, awaitedVersion: BigInt(held.awaitedVersion) };
      if (under === 'strict' && gap.awaitedVersion > reached) return gap;

      const keys = partKeys(held);
      await table.load(keys);
      const parts = keys.flatMap((key) => table.get<PartItem>(key)?.bytes ?? []);
      table.forget(keys);
      // Another invocation has just applied it, and goes on to those behind it.
      if (parts.length < keys.length) return undefined;
      return { ...gap, ready: readMessage(Buffer.concat(parts).toString()) };
    },

    async release(message) {
      await optimistically(message, async ({ progress, held }) => {
        const done = !held || (await table.commit([revise(space, message, progress, -1), ...letGo(held)]));
        return done || undefined;
      });
    },
  };
}
