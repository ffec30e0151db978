import { isDeepStrictEqual } from 'node:util';
import type { Database, Transaction } from '../../database/database.js';
import { queryOne } from '../../database/query-one.js';
import { type Copies, onlyCopy } from '../projection/copies.js';
import type { InboxStore } from '../store.js';
import { auroraInbox } from './inbox.js';

export function auroraStore(db: Database): InboxStore<Transaction> {
  async function call<Result>(name: string, space: string, argument: unknown): Promise<Result> {
    const sql = `SELECT outbox.${name}(CAST($1 AS text), CAST($2 AS jsonb)) AS json`;
    return JSON.parse((await queryOne<{ json: string }>(db, sql, [space, JSON.stringify(argument)])).json);
  }
  const revise = (subscription: string, wanted: Copies) => call<Copies>('inbox_revise_copies', subscription, wanted);

  return {
    open: async (rules) => auroraInbox(db, rules),
    // Revision 0 follows none, so this only writes the row that readers join if it is missing.
    readCopies: (subscription) => revise(subscription, onlyCopy(subscription)),
    writeCopies: async (subscription, copies) => isDeepStrictEqual(await revise(subscription, copies), copies),
    reached: (space, questions) => call('inbox_reached', space, questions),
    together: (work) =>
      db.transaction((tx) => {
        const shared: Database = { ...db, query: tx.query, transaction: (inner) => inner(tx) };
        return work(async (rules) => auroraInbox(shared, rules));
      }),
    reader: { db },
  };
}
