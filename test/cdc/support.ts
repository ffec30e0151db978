import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, onTestFinished } from 'vitest';
import { startPostgres } from '../../lib/local/postgres.js';
import { disableCdc, enableCdc } from '../../lib/operations/cdc/mode.js';
import { readSignals } from '../../lib/operations/signals.js';
import { openDatabase } from '../support/drivers.js';
import { withClient } from '../support/postgres.js';
import { eventually, insertEvent, outboxFor } from '../support/relay.js';

// A server for this file alone: a new slot waits for every open transaction in its cluster, and sees all of its WAL.
export const server = await startPostgres({ fsync: 'off', wal_level: 'logical', autovacuum: 'off' });
afterAll(() => server.stop());

export async function superuser(sql: string, database = 'postgres'): Promise<any[]> {
  const url = Object.assign(new URL(server.superuserUrl), { pathname: database }).href;
  return (await withClient(url, (client) => client.query(sql))).rows;
}

/** `outboxFor` on this file's server, with roles that may replicate. CDC is still off. */
export async function cdcOutbox(driver: 'pg' | 'data-api' = 'pg') {
  const outbox = await outboxFor(driver, server.superuserUrl);
  const { db, rows } = outbox;
  const [owner, relayRole] = [outbox.url, outbox.relayUrl].map((url) => new URL(url).username);
  await superuser(`ALTER ROLE ${owner} REPLICATION; ALTER ROLE ${relayRole} REPLICATION`);
  // The server has ten slots.
  onTestFinished(async () => {
    await superuser('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active');
  });
  const cdc = async () => (await rows('SELECT * FROM outbox.cdc'))[0];
  const isTrue = async (condition: string, parameters?) =>
    (await rows(`SELECT (${condition}) AS yes`, parameters))[0].yes;
  return {
    ...outbox,
    owner,
    relayRole,
    cdc,
    isTrue,
    openAsRelay: () => openDatabase('pg', outbox.relayUrl),
    enable: () => enableCdc(db),
    disable: () => disableCdc(db),
    signals: () => readSignals(db),
    slots: () => rows('SELECT * FROM outbox.slot'),
    /** Waits until a relay has confirmed to the slot everything that has been written so far. */
    async untilConfirmed() {
      const [{ lsn }] = await rows('SELECT pg_current_wal_lsn() AS lsn');
      await eventually(() => isTrue('SELECT confirmed_flush_lsn >= $1 FROM outbox.slot', [lsn])).toBe(true);
    },
    /** From now on, counts the delivery rows that anybody writes. */
    async countRowsWritten() {
      await db.query(`CREATE SEQUENCE public.written; GRANT ALL ON public.written TO PUBLIC;
        ALTER TABLE outbox.deliveries ADD written bigint; ALTER TABLE outbox.deliveries ALTER written SET DEFAULT nextval('public.written')`);
      return async () => Number((await rows(`SELECT pg_sequence_last_value('public.written') AS n`))[0].n);
    },
    /** Commits single events to so many aggregates in turn until stopped. Resolves to how many each then has. */
    keepWriting(aggregates: number) {
      let stopped = false;
      let rounds = 0;
      const done = (async () => {
        for (; !stopped; rounds++) {
          await Promise.all(Array.from({ length: aggregates }, (_, a) => insertEvent(db, `a${a + 1}`)));
          await sleep(10);
        }
        return rounds;
      })();
      return {
        async moreRounds(count: number) {
          const from = rounds;
          await eventually(() => rounds).toBeGreaterThanOrEqual(from + count);
        },
        stop() {
          stopped = true;
          return done;
        },
      };
    },
  };
}
