import type { Database, SqlValue } from '../database/database.js';

const SLICE_BYTES = 32_000;
const CALL_BYTES = 17 * SLICE_BYTES;
// With its largest row on top and escaped once more, a page still fits the 6 MB of a Lambda invocation.
const PAGE_BYTES = 1_500_000;
// The Data API takes a call for each part, and each call runs the query again.
const SLICED_PAGE_BYTES = 400_000;
// About what a row takes beside its payload.
const ROW_BYTES = 600;

/**
 * The first rows of a SELECT that is ordered by `place` and has a LIMIT, as many as make a page, on either driver. Its
 * column `bytes` is the size of a row's payload.
 */
export async function readPage<Row extends { place: number }>(
  db: Database,
  select: string,
  parameters: readonly SqlValue[],
): Promise<Row[]> {
  // The sizes are read first, so that no payload beyond the page is rendered.
  const page = (bytes: number) => `
    SELECT CAST(coalesce(json_agg(r ORDER BY place), '[]') AS text) AS json
    FROM (SELECT * FROM (${select}) r LIMIT (
      SELECT count(*) FROM (
        SELECT sum(bytes + 2 * octet_length("aggregateId") + ${ROW_BYTES}) OVER (ORDER BY place) - bytes AS before
        FROM (${select}) r) sized
      WHERE before < ${bytes})) r`;
  if (!db.replyLimits) {
    return JSON.parse((await db.query<{ json: string }>(page(PAGE_BYTES), parameters)).rows[0]?.json ?? '[]');
  }

  const slices: Buffer[] = [];
  for (let start = 0, digest: string | undefined; ; start += CALL_BYTES) {
    const { rows } = await db.query<{ size: number; md5: string; slice: string }>(
      `SELECT length(bytes) AS size, md5, encode(substring(bytes FROM start + 1 FOR ${SLICE_BYTES}), 'base64') AS slice
       FROM (SELECT convert_to(json, 'UTF8') AS bytes, md5(json) FROM (${page(SLICED_PAGE_BYTES)}) p OFFSET 0) rendered,
         generate_series(${start}, least(${start + CALL_BYTES}, length(bytes)) - 1, ${SLICE_BYTES}) AS start
       ORDER BY start`,
      parameters,
    );
    const [first] = rows;
    digest ??= first?.md5;
    // An event was erased or removed between two calls.
    if (!first || first.md5 !== digest) return readPage(db, select, parameters);
    slices.push(...rows.map(({ slice }) => Buffer.from(slice, 'base64')));
    if (start + CALL_BYTES >= first.size) return JSON.parse(Buffer.concat(slices).toString());
  }
}

/** How many rows to give a consumer at once: enough to keep it busy, and few enough for the time that it has. */
export class PageSize {
  rows = 50;

  after(finished: boolean): void {
    this.rows = finished ? Math.min(2000, Math.ceil(this.rows * 1.5)) : Math.ceil(this.rows / 2);
  }
}
