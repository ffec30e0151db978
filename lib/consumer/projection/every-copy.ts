import type { Applier } from '../applier.js';
import type { Verdict } from '../inbox.js';
import { type Invocation, openApplier } from '../invocation.js';
import type { Aggregate, Message } from '../message.js';
import { onlyCopy } from './copies.js';

const keyOf = ({ aggregateType, aggregateId }: Aggregate) => JSON.stringify([aggregateType, aggregateId]);

/**
 * Applies a batch from the queue to each copy that is maintained. The copies are read after the batch was received, so
 * an event that misses a newly added copy had committed before it was added, and the rebuild reads it from history.
 */
export async function openEveryCopy<Tools>(
  invocation: Invocation<Tools>,
  expected: readonly Message[],
  onVerdict: (verdict: Verdict) => void,
): Promise<Pick<Applier<Tools>, 'apply'>> {
  const { store, settings, deadline } = invocation;
  const { subscription, projection } = settings;
  const copies = projection ? await deadline.forInbox(store.readCopies(subscription)) : onlyCopy(subscription);
  const rebuilding = copies.retired ? await appliedIn(copies.retired, invocation, expected) : () => false;
  const primary = await openApplier(invocation, expected, { space: copies.primary, rebuilding, onVerdict });
  if (!copies.second) return primary;

  const second = await openApplier(invocation, expected, {
    space: copies.second,
    rebuilding: () => true,
    onVerdict() {},
  });
  return {
    async apply(message, onFailure) {
      let deadLettered = false;
      const finished = await primary.apply(message, (failed, error) => {
        deadLettered ||= failed === message;
        return onFailure(failed, error);
      });
      // An event that the second copy has and the primary lacks would lose its effects when the second takes over.
      return finished && (deadLettered || second.apply(message, onFailure));
    },
  };
}

/** An attempt may have ended between the two copies, just before the second became the primary. */
async function appliedIn<Tools>(space: string, { store, deadline }: Invocation<Tools>, expected: readonly Message[]) {
  const aggregates = expected.map(({ aggregateType, aggregateId }) => ({ aggregateType, aggregateId }));
  const reached = await deadline.forInbox(store.reached(space, aggregates));
  const versions = new Map(aggregates.map((aggregate, index) => [keyOf(aggregate), reached[index]]));
  return (message: Message) => message.version <= BigInt(versions.get(keyOf(message)) ?? -1);
}
