import { auroraConsumer } from '../../lib/consumer/index.js';
import { linkTo } from '../../lib/operations/consumer-link.js';
import { build, verify } from '../../lib/operations/rebuild/build.js';
import { findRebuild, startRebuild } from '../../lib/operations/rebuild/record.js';
import { finishRebuild, pointReaders } from '../../lib/operations/rebuild/switch.js';
import { findSubscription } from '../../lib/operations/subscriptions.js';
import { withDatabase } from '../harness/outbox-database.js';
import type { Send } from './contender.js';

const ADD = `INSERT INTO tallies AS t VALUES ($1, $2, $3) ON CONFLICT (space, id) DO UPDATE SET events = t.events + $3`;

/** Rebuilds, verifies and switches to a count of each order's events, with the handler in this process. */
export const send: Send = ({ url, tuning }) =>
  withDatabase(url, async (db) => {
    const handler = auroraConsumer(
      ({ aggregateId, eventType, payload }, { tx, space }) =>
        tx.query(ADD, [space, aggregateId, eventType === 'Snapshot' ? Number(payload) : 1]),
      {
        database: db,
        subscription: 's1',
        ordering: 'strict',
        projection: {
          snapshot: `SELECT 'order' AS aggregate_type, id AS aggregate_id, 'Snapshot' AS event_type, events AS payload FROM orders`,
          async invariant({ aggregateId, state }, { space }) {
            const { rows } = await db.query('SELECT events FROM tallies WHERE (space, id) = ($1, $2)', [
              space,
              aggregateId,
            ]);
            return rows[0]?.events === state;
          },
        },
      },
    );
    const link = await linkTo(db, await findSubscription(db, 's1'), (call) => handler(call as never));
    await startRebuild(link, tuning?.fromSnapshot ? 'snapshot' : 'history', 'bench');
    const started = await findRebuild(db, link.subscription);
    if (!started) throw new Error('The rebuild did not start.');
    const rebuild = await build(link, started);
    const { diverged } = await verify(link, rebuild, 1);
    if (diverged > 0) throw new Error(`${diverged} aggregates of the new copy differ.`);
    await pointReaders(link, rebuild, 'new', 'bench');
    await finishRebuild(link, rebuild, 'bench');
  });
