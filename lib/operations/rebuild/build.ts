import type { Copies } from '../../consumer/projection/copies.js';
import { OutboxError } from '../../errors.js';
import type { Link } from '../consumer-link.js';
import { type Reconciliation, reconcile } from '../reconcile/reconcile.js';
import { catchUp, feedLacking } from './history.js';
import { type Rebuild, updateRebuild } from './record.js';
import { seed } from './seed.js';

/** Changes which copies the consumer maintains or readers see, in one step. */
export async function changeCopies(
  { consumer }: Link,
  change: (copies: Copies) => Omit<Copies, 'revision'>,
): Promise<void> {
  const { copies } = await consumer.describe({});
  const { stored } = await consumer.setCopies({ ...change(copies), revision: copies.revision + 1 });
  if (!stored) throw new OutboxError('Another command changed the copies meanwhile. Repeat this one.');
}

/** Carries a rebuild on from wherever it stopped, until the consumer keeps the new copy current. */
export async function build(link: Link, started: Rebuild): Promise<Rebuild> {
  if (started.state === 'following') return started;
  if (started.state === 'seeding') await seed(link, started);
  // The second round takes what was written during the first, so that few events from the queue have to be held.
  let rebuild = await catchUp(link, await catchUp(link, started));
  await changeCopies(link, (copies) => {
    if ((copies.second ?? rebuild.space) !== rebuild.space)
      throw new OutboxError('Another rebuild has taken its place.');
    return { ...copies, second: rebuild.space };
  });
  // Whatever the consumer took from its queue before it knew of the copy has committed by now.
  rebuild = await catchUp(link, rebuild);
  await updateRebuild(link.db, rebuild, `state = 'following'`);
  return { ...rebuild, state: 'following' };
}

/** Compares the new copy with the authority. It is given what it lacks, so anything left is divergence. */
export function verify(link: Link, rebuild: Rebuild, limit: number): Promise<Reconciliation> {
  return reconcile(link, {
    space: rebuild.space,
    invariant: true,
    limit,
    async settle(comparison, snapshot) {
      await feedLacking(link, rebuild, snapshot);
      await comparison.pass();
      return 'none';
    },
  });
}
