import { OutboxError } from '../errors.js';
import { emitMetrics } from '../telemetry/metrics.js';
import { answerAboutCanary } from './canary.js';
import type { Control, ControlCall } from './control.js';
import type { Invocation } from './invocation.js';
import { onlyCopy } from './projection/copies.js';
import { fill } from './projection/fill.js';
import { observe } from './projection/observe.js';

/** The consumer's side of `Control`. */
export function answer<Tools>(
  { outboxControl, request }: ControlCall,
  invocation: Invocation<Tools>,
): Promise<unknown> {
  const { store, settings } = invocation;
  const { subscription, ordering, eventTypes, projection } = settings;
  const control: Control = {
    describe: async () => ({
      subscription,
      ordering,
      eventTypes,
      isProjection: projection !== undefined,
      snapshot: projection?.snapshot,
      hasInvariant: projection?.invariant !== undefined,
      copies: projection ? await store.readCopies(subscription) : onlyCopy(subscription),
    }),
    setCopies: async (copies) => ({ stored: await store.writeCopies(subscription, copies) }),
    fill: (filling) => fill(filling, invocation),
    observe: (wanted) => observe(wanted, invocation),
    canary: (asked) => answerAboutCanary(asked, invocation),
    async report({ diverged }) {
      emitMetrics({ DivergedAggregates: diverged }, subscription);
      return {};
    },
  };
  if (!Object.hasOwn(control, outboxControl)) {
    throw new OutboxError('The outbox command is newer than this consumer. Use the same release for both.');
  }
  return control[outboxControl](request as never);
}
