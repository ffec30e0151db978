import type { Database } from './database.js';
import { INSUFFICIENT_PRIVILEGE, sqlState } from './errors.js';

const MEND =
  "If it is yours, open it to this function's role with producerInherits, Inbox.aurora({ inherits }) or a GRANT in outbox.runSql().";

// The error stays the driver's own, since callers may read its fields.
function addMend(error: unknown): never {
  const denied =
    sqlState(error) === INSUFFICIENT_PRIVILEGE &&
    /permission denied for (?!function|schema outbox\b)/.test(String(error));
  if (denied && error instanceof Error && !error.message.includes(MEND)) error.message += `. ${MEND}`;
  throw error;
}

/** The same database, for a role that the construct made: a table that is closed to it comes with the way to open it. */
export const explainingDenials = (db: Database): Database => ({
  ...db,
  query: (sql, parameters) => db.query<never>(sql, parameters).catch(addMend),
  transaction: (work) => db.transaction(work).catch(addMend),
});
