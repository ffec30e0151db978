import type { Queryable } from '../../database/database.js';
import type { Finding } from './finding.js';

// Twice the age at which it is due.
const OVERDUE = `
  SELECT 1 FROM outbox.retention, (SELECT created_at FROM ONLY outbox.events ORDER BY position LIMIT 1) first
  WHERE partitioned AND first.created_at < clock_timestamp() - greatest(keep_for * 2 / 7, interval '10 minutes')`;

export async function checkPartitions(db: Queryable): Promise<Finding[]> {
  if ((await db.query(OVERDUE)).rowCount === 0) return [];
  return [
    {
      level: 'warning',
      message: 'The open partition is long overdue for sealing, so its events will be deleted row by row.',
      mend: 'see that maintenance runs, that transactions which use outbox.events end within half a second, and that fewer than 32 are listed by: outbox partitions',
    },
  ];
}
