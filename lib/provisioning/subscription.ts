import type { Database } from '../database/database.js';
import { describeError, OutboxError } from '../errors.js';
import { subscribe, unsubscribe } from '../operations/subscribe.js';
import { logger } from '../telemetry/logger.js';
import { copyInbox, moveMessages } from './hand-over.js';
import { forget, listRegistrations, type Registration, record, retire } from './registrations.js';
import {
  DEPLOYMENT_TAG,
  type HandlerSettings,
  type Lifecycle,
  type RegistrationSettings,
  type Stores,
} from './resources.js';

export const subscription: Lifecycle<RegistrationSettings> = {
  async apply(db, { resourceId, settings, signal }) {
    const { name, inbox } = settings.subscription;
    const earlier = await listRegistrations(db, name);
    const inboxBefore = earlier[0]?.subscription.inbox;
    if (inbox && inboxBefore && inbox.type !== inboxBefore.type) {
      throw new OutboxError(
        `The inbox of ${name} is in ${inboxBefore.type}, and one in ${inbox.type} would not know what has been applied. Subscribe under a new name.`,
      );
    }
    const functionArn = earlier.find((each) => each.resourceId === resourceId)?.subscription.inbox?.functionArn;
    // A change of ordering is left to the handler's resource, which follows the function.
    const { strictOrder } = (inbox && inboxBefore && earlier[0]?.subscription) || settings.subscription;
    await putInForce(db, withHandler({ ...settings, resourceId }, { functionArn, strictOrder }), earlier, signal);
  },

  async remove(db, { resourceId, settings, signal }) {
    const { name } = settings.subscription;
    await retire(db, resourceId);
    const all = await listRegistrations(db, name);
    const survivor = all.find(({ deployed }) => deployed);
    // With a survivor, the subscription has moved to another resource, or that move is being rolled back.
    if (survivor) await putInForce(db, survivor, all, signal);
    else if (all.length > 0) await unsubscribe(db, name);
  },
};

/**
 * Records which function `rebuild` and `reconcile` invoke, and whether it is strict. Told where each aggregate starts
 * before it had turned strict, the function would not remember, and would hold the next event for good.
 */
export const handler: Lifecycle<HandlerSettings> = {
  async apply(db, { stackId, settings }) {
    const registration = (await listRegistrations(db, settings.subscription)).find(
      ({ resourceId, deployed }) => deployed && resourceId === `${stackId}/${settings.registration}`,
    );
    if (!registration) return;
    const updated = withHandler(registration, settings);
    await subscribe(db, updated.subscription);
    await record(db, updated, 'in force');
  },
  remove: async () => {},
};

function withHandler(registration: Registration, { functionArn, strictOrder }: Partial<HandlerSettings>): Registration {
  const { subscription } = registration;
  const inbox = subscription.inbox && { ...subscription.inbox, functionArn };
  return { ...registration, subscription: { ...subscription, inbox, strictOrder } };
}

/** Points the subscription at these stores, after filling them with what its earlier ones hold. */
async function putInForce(db: Database, wanted: Registration, earlier: readonly Registration[], signal: AbortSignal) {
  const { stores, subscription } = wanted;
  const differs = (store: keyof Stores, from: Stores) => from[store] !== undefined && from[store] !== stores[store];
  const latest = earlier[0]?.stores ?? {};
  // The relay waits meanwhile, so that no event overtakes one that is being moved. It catches up afterwards.
  if (stores.queueUrl && differs('queueUrl', latest)) await unsubscribe(db, subscription.name);
  // First, so that a rollback knows where the messages went.
  await record(db, wanted, 'filling');

  try {
    for (const { stores: from } of earlier.toReversed()) {
      for (const store of ['queueUrl', 'deadLetterQueueUrl'] as const) {
        const [source, target] = [from[store], stores[store]];
        if (source && target && source !== target) await moveMessages(source, target, signal);
      }
    }
    for (const table of tablesToCopy(wanted, earlier)) await copyInbox(table, stores.inboxTable as string, signal);
  } catch (cause) {
    throw new OutboxError(
      `The earlier queues or inbox of ${subscription.name} could not be handed over. Their ${DEPLOYMENT_TAG} tag must match deploymentName, and DynamoDB's attribute-based access control must be on. Or go on without them: DELETE FROM outbox.registrations WHERE NOT deployed. (${describeError(cause)})`,
      { cause },
    );
  }
  await subscribe(db, subscription);
  await record(db, wanted, 'in force');

  for (const old of earlier) {
    const left = (Object.keys(old.stores) as (keyof Stores)[]).filter((store) => !stores[store]);
    if (left.length === 0) await forget(db, old);
    else logger().warn('Stores of this subscription have no successor', { name: subscription.name, ...old.stores });
  }
}

/** The tables that have been in force since this registration's own was. */
function tablesToCopy({ stores: { inboxTable } }: Registration, earlier: readonly Registration[]): string[] {
  if (!inboxTable) return [];
  const own = earlier.findIndex(({ stores }) => stores.inboxTable === inboxTable);
  return earlier.slice(0, own < 0 ? undefined : own).flatMap(({ stores }) => stores.inboxTable ?? []);
}
