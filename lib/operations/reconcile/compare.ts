import type { Expectation } from '../../consumer/control.js';
import { queryOne } from '../../database/query-one.js';
import type { Link } from '../consumer-link.js';
import { PageSize, readPage } from '../pages.js';
import type { Snapshot } from './snapshot.js';

interface Row extends Omit<Expectation, 'eventId'> {
  readonly place: number;
  readonly eventId: string | null;
}

const UNSETTLED = `
  SELECT place, coalesce(octet_length(payload), 0) AS bytes, aggregate_type AS "aggregateType", aggregate_id AS "aggregateId",
    CAST(version AS text) AS version, CAST(needed_version AS text) AS "neededVersion", event_id AS "eventId", payload
  FROM outbox.snapshot_rows
  WHERE snapshot_id = CAST($1 AS integer) AND place > CAST($2 AS bigint) AND place <= CAST($2 AS bigint) + CAST($3 AS integer)
    AND coalesce(finding, 'behind') = 'behind'
  ORDER BY place LIMIT CAST($4 AS integer)`;

// The rows of one statement, however few of them are still unsettled.
const PLACES_PER_READ = 4000;

/** Compares a snapshot with one space, pass after pass. What agrees is deleted, and what is left is the difference. */
export class Comparison {
  /** Aggregates that moved on before their invariant could be checked. */
  unchecked = 0;
  private readonly size = new PageSize();

  constructor(
    private readonly link: Link,
    private readonly snapshot: Snapshot,
    private readonly space: string,
    private readonly invariant: boolean,
  ) {}

  /** Looks at each row that is new or was behind. Returns how many are behind now. */
  async pass(): Promise<number> {
    const { db, consumer, onProgress } = this.link;
    const { snapshot, space, invariant, size } = this;
    let behind = 0;
    for (let after = 0; after < snapshot.rows; ) {
      onProgress('Comparing', after);
      const rows = await readPage<Row>(db, UNSETTLED, [snapshot.id, after, PLACES_PER_READ, size.rows]);
      if (rows.length === 0) {
        after += PLACES_PER_READ;
        continue;
      }
      const expected = rows.map((row) => ({ ...row, eventId: row.eventId ?? undefined }));
      const observed = await consumer.observe({ space, expected, invariant });
      const seen = observed.map((observation, index) => ({ ...observation, place: rows[index]?.place ?? 0 }));
      const { moved } = await queryOne<{ moved: number }>(
        db,
        'SELECT outbox.record_comparison(CAST($1 AS integer), CAST($2 AS jsonb)) AS moved',
        [snapshot.id, JSON.stringify(seen)],
      );
      if (invariant) this.unchecked += moved;
      behind += seen.filter(({ verdict }) => verdict === 'behind').length;
      size.after(seen.length === rows.length);
      after = seen.at(-1)?.place ?? after;
    }
    return behind;
  }
}
