import { OutboxError } from '../../errors.js';
import { recordActs } from '../audit.js';
import type { Link } from '../consumer-link.js';
import { queueDepth } from '../queues.js';
import { inReadCommitted } from '../read-committed.js';
import { type Reconciliation, reconcile, waitForConsumer } from '../reconcile/reconcile.js';
import { dropSnapshot } from '../reconcile/snapshot.js';
import { changeCopies } from './build.js';
import type { Rebuild } from './record.js';

/** Points readers at the new copy or back at the old. Both stay current, and the old one goes on running the effects. */
export async function pointReaders(link: Link, rebuild: Rebuild, at: 'new' | 'old', operator: string): Promise<void> {
  const { name } = link.subscription;
  await changeCopies(link, (copies) => {
    if (copies.second !== rebuild.space) throw new OutboxError(`The consumer of ${name} does not maintain two copies.`);
    return { ...copies, live: at === 'new' ? copies.second : copies.primary };
  });
  const action = at === 'new' ? 'rebuild --switch' : 'rebuild --undo';
  await recordActs(link.db, { operator, action, subscription: name, detail: rebuild.space });
}

/**
 * The new copy has events from history that the old one may not have had from the queue yet. Their effects are the old
 * copy's to run, so it must have them before it is retired. Throws while any are still on their way.
 */
export async function awaitOldCopy(link: Link, waitSeconds: number, limit: number): Promise<Reconciliation> {
  const { description, subscription } = link;
  // Only what the subscription was sent has effects to run.
  const asSent = { ...link, description: { ...description, isProjection: false } };
  const settle = waitForConsumer(link, waitSeconds);
  const old = await reconcile(asSent, { space: description.copies.primary, invariant: false, limit, settle });
  if (old.lagging > 0) {
    throw new OutboxError(
      `Events of ${old.lagging} of its aggregates have yet to reach ${subscription.name}, and would lose their effects. Repeat this once they have. See: outbox status`,
    );
  }
  // One that failed waits unseen for its next attempt, and looks like one that is lost.
  const { destination } = subscription;
  if (old.diverged > 0 && destination.type === 'sqs' && (await queueDepth(destination.queueUrl)) > 0) {
    throw new OutboxError(
      `${subscription.name} lacks events of ${old.diverged} of its aggregates. They may still be in its queue, and would lose their effects. Repeat this once they are applied. Redrive or discard any that are dead letters. See: outbox dlq list ${subscription.name}`,
    );
  }
  return old;
}

/** Makes the new copy the only one. From then on it runs the effects. */
export async function finishRebuild(link: Link, rebuild: Rebuild, operator: string): Promise<void> {
  const { space } = rebuild;
  await changeCopies(link, (copies) => {
    if (copies.live !== space) throw new OutboxError('Readers were switched back meanwhile, so nothing was changed.');
    return copies.primary === space ? copies : { live: space, primary: space, retired: copies.primary };
  });
  await forget(link, rebuild, { operator, action: 'rebuild --finish', primary: space });
}

/** Gives up the new copy, and releases the history that it pinned. */
export async function cancelRebuild(link: Link, rebuild: Rebuild | undefined, operator: string): Promise<void> {
  const { name } = link.subscription;
  await changeCopies(link, ({ live, primary, retired }) => {
    if (live !== primary) throw new OutboxError(`Readers use the new copy. First run: outbox rebuild ${name} --undo`);
    if (live === rebuild?.space) throw new OutboxError(`It is too late. Run: outbox rebuild ${name} --finish`);
    return { live, primary, retired };
  });
  await forget(link, rebuild, { operator, action: 'rebuild --cancel', primary: link.description.copies.primary });
}

function forget(
  { db, subscription }: Link,
  rebuild: Rebuild | undefined,
  { primary, ...act }: { operator: string; action: string; primary: string },
): Promise<void> {
  return inReadCommitted(db, async (tx) => {
    await tx.query('DELETE FROM outbox.rebuilds WHERE id = CAST($1 AS integer)', [rebuild?.id ?? null]);
    await dropSnapshot(tx, rebuild?.snapshotId ?? null);
    await tx.query(
      `INSERT INTO outbox.projections (subscription_id, space) VALUES (CAST($1 AS integer), CAST($2 AS text))
       ON CONFLICT (subscription_id) DO UPDATE SET space = excluded.space`,
      [subscription.id, primary],
    );
    await recordActs(tx, { ...act, subscription: subscription.name, detail: rebuild?.space });
  });
}
