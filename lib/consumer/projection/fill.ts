import { OutboxError } from '../../errors.js';
import { AT_ONCE, type Control, type Filling } from '../control.js';
import type { OpenInbox } from '../inbox.js';
import { type Invocation, openApplier } from '../invocation.js';
import { type Message, readMessage } from '../message.js';
import type { ConsumerSettings } from '../options.js';
import { describeWithoutPayload } from '../redact.js';

const EVENTS_PER_COMMIT = 100;

/** Consumers whose events failed in a shared transaction and passed alone, as when aggregates share rows and deadlock. */
const commitsEachAlone = new WeakSet<ConsumerSettings>();

/** Applies history or a snapshot to a second copy: each aggregate in order, and several aggregates side by side. */
export async function fill<Tools>(filling: Filling, invocation: Invocation<Tools>): ReturnType<Control['fill']> {
  const { space, bodies, seeding } = filling;
  const { store, settings, deadline } = invocation;
  if (!settings.projection || space === (await store.readCopies(settings.subscription)).primary) {
    throw new OutboxError(`${space} is no second copy of a projection, so events cannot go to it without effects.`);
  }
  const outcome = { finished: true, applied: 0 };
  const fail = (message: Message, error: unknown) => {
    const cause = describeWithoutPayload(error, message.payload);
    return Promise.reject(new OutboxError(`Event ${JSON.stringify(message.eventId)} failed: ${cause}`));
  };

  /** Returns how many were applied. */
  async function applyAll(messages: readonly Message[], open: OpenInbox<Tools>): Promise<number> {
    const [first] = messages;
    const rules = seeding && first ? seedingSettings(settings, first) : settings;
    let applied = 0;
    const applier = await openApplier({ ...invocation, settings: rules, store: { ...store, open } }, messages, {
      space,
      rebuilding: () => true,
      onVerdict(verdict) {
        if (verdict === 'apply') applied++;
      },
    });
    for (const message of messages) {
      if (!deadline.allowsAnother || !(await applier.apply(message, fail))) outcome.finished = false;
      if (!outcome.finished) break;
    }
    return applied;
  }

  async function commit(messages: readonly Message[]): Promise<number> {
    if (!store.together || commitsEachAlone.has(settings)) return applyAll(messages, store.open);
    return store
      .together((open) => applyAll(messages, open))
      .catch(async () => {
        const applied = await applyAll(messages, store.open);
        if (outcome.finished) commitsEachAlone.add(settings);
        return applied;
      });
  }

  const ends = await Promise.allSettled(
    share(bodies.map(readMessage), seeding).map(async (messages) => {
      for (let at = 0; at < messages.length && outcome.finished; at += EVENTS_PER_COMMIT) {
        const applied = await commit(messages.slice(at, at + EVENTS_PER_COMMIT));
        outcome.applied += applied;
      }
    }),
  );
  const failure = ends.find((end) => end.status === 'rejected');
  if (failure && !deadline.signal.aborted) throw failure.reason;
  return failure ? { ...outcome, finished: false } : outcome;
}

/**
 * A snapshot's row sets its aggregate's version, whatever types the consumer filters. One that never had an event has no
 * version to set, and is no substitute: its marker keeps it from being applied twice.
 */
const seedingSettings = (settings: ConsumerSettings, row: Message): ConsumerSettings => ({
  ...settings,
  eventTypes: undefined,
  ordering: row.substitute ? 'strict' : 'any',
});

/** Deals the aggregates out into a few lists. A snapshot's rows without a version get a list of their own. */
function share(messages: readonly Message[], seeding: boolean): Message[][] {
  const lists = Array.from({ length: AT_ONCE + 1 }, (): Message[] => []);
  const listOf = new Map<string, number>();
  for (const message of messages) {
    const key = `${message.aggregateType}:${message.aggregateId}`;
    const list = seeding && !message.substitute ? AT_ONCE : (listOf.get(key) ?? listOf.size % AT_ONCE);
    listOf.set(key, list);
    lists[list]?.push(message);
  }
  return lists;
}
