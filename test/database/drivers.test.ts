import { beforeAll, describe, expect, test } from 'vitest';
import { NotMigratedError, sqlState, TransactionAbortedError, TransactionEndedError } from '../../lib/index.js';
import { DRIVERS, openDatabase } from '../support/drivers.js';
import { newDatabase, uniqueName } from '../support/postgres.js';

let url: string;
beforeAll(async () => {
  url = await newDatabase();
  await openDatabase('pg', url).query('CREATE TABLE notes (note text PRIMARY KEY)');
});

describe.each(DRIVERS)('over %s', (driver) => {
  let db;
  beforeAll(() => {
    db = openDatabase(driver, url);
  });
  const row = async (sql: string, parameters?) => (await db.query(sql, parameters)).rows[0];
  const add = (tx, note: string) => tx.query('INSERT INTO notes VALUES (CAST($1 AS text))', [note]);
  const stored = async (note: string) =>
    (await db.query('SELECT 1 FROM notes WHERE note = CAST($1 AS text)', [note])).rowCount === 1;

  test('values come back as the same JavaScript types', async () => {
    expect(
      await row(`SELECT 'é😀' AS text, '' AS empty, 0 AS zero, 7::smallint AS small, 9007199254740993 AS big,
        1.10 AS exact, 1.5::float8 AS double, false AS flag, NULL::integer AS nothing, '{"a": [1]}'::jsonb AS json,
        '2026-03-01 10:20:30.123+02'::timestamptz AS instant, '2026-03-01 10:20:30'::timestamp AS wall,
        '2026-03-01'::date AS day, '\\x00ff'::bytea AS bytes, ARRAY[1, 2] AS numbers, ARRAY['a'] AS "Mixed Case"`),
    ).toEqual({
      text: 'é😀',
      empty: '',
      zero: 0,
      small: 7,
      big: '9007199254740993',
      exact: '1.10',
      double: 1.5,
      flag: false,
      nothing: null,
      json: { a: [1] },
      instant: new Date('2026-03-01T08:20:30.123Z'),
      wall: new Date(2026, 2, 1, 10, 20, 30),
      day: new Date(2026, 2, 1),
      bytes: Buffer.from([0, 255]),
      numbers: [1, 2],
      'Mixed Case': ['a'],
    });
  });

  test('parameters arrive exact, in any order and any number of times', async () => {
    expect(
      await row(
        `SELECT CAST($2 AS bigint) AS big, $1::text || $1::text AS twice, CAST($3 AS numeric) AS decimal,
           CAST($4 AS boolean) AS flag, CAST($5 AS text) AS nothing, CAST($6 AS float8) AS tiny;`,
        [`':p2 $2;`, 2n ** 63n - 1n, 0.1234567890123456, true, null, 1e-300],
      ),
    ).toEqual({
      big: '9223372036854775807',
      twice: `':p2 $2;':p2 $2;`,
      decimal: '0.1234567890123456',
      flag: true,
      nothing: null,
      tiny: 1e-300,
    });
  });

  test('what looks like a parameter in a literal, a name or a comment is left alone', async () => {
    const sql = String.raw`SELECT 'it''s $2' AS plain, E'\'$2' AS escaped, 'a\' AS slash, $$'$2$$ AS dollars,
      $é1$ $$ $2 $é1$ AS tagged, 1 AS "$2", 2 AS a$2, -- $2 isn't one
      /* $2 /* nested */ $2 ' */ CAST($1 AS text) AS given`;
    expect(await row(sql, ['x'])).toEqual({
      plain: "it's $2",
      escaped: "'$2",
      slash: 'a\\',
      dollars: "'$2",
      tagged: ' $$ $2 ',
      $2: 1,
      a$2: 2,
      given: 'x',
    });
  });

  test('an array slice is not taken for a parameter', async () => {
    const sql = `SELECT list[low:high] AS named, list[$1::int:$2::int] AS given
      FROM (VALUES (ARRAY[5, 6, 7], 1, 2)) t (list, low, high)`;
    expect(await row(sql, [2, 3])).toEqual({ named: [5, 6], given: [6, 7] });
  });

  test('a missing or a spare parameter is refused', async () => {
    await expect(db.query('SELECT CAST($1 AS text), CAST($2 AS text)', ['a'])).rejects.toThrow(/parameter/);
    await expect(db.query('SELECT CAST($1 AS text)', ['a', 'b'])).rejects.toThrow(/parameter/);
  });

  test('rowCount counts rows changed or returned', async () => {
    const note = uniqueName('note');
    expect(await add(db, note)).toEqual({ rows: [], rowCount: 1 });
    const remove = () => db.query('DELETE FROM notes WHERE note = CAST($1 AS text) RETURNING note', [note]);
    expect(await remove()).toEqual({ rows: [{ note }], rowCount: 1 });
    expect(await remove()).toEqual({ rows: [], rowCount: 0 });
  });

  test('an error has its SQLSTATE, even when its message quotes another', async () => {
    const error = await db.query('SELECT CAST(CAST($1 AS text) AS integer)', ['; SQLState: 23505']).catch((e) => e);
    expect(sqlState(error)).toBe('22P02');
  });

  test.each(['SELECT 1 FROM outbox.events', 'SELECT outbox.last_position()'])(
    'before the first migration, %s says to run outbox migrate',
    async (sql) => {
      const error = await db.query(sql).catch((e) => e);
      expect(error).toBeInstanceOf(NotMigratedError);
      expect(error.message).toContain('Run: outbox migrate');
    },
  );

  test("a user's own missing table is not blamed on the migrations", async () => {
    await expect(db.query('SELECT 1 FROM absent')).rejects.not.toBeInstanceOf(NotMigratedError);
  });

  test('a transaction commits when its work resolves, and is unseen until then', async () => {
    const note = uniqueName('note');
    expect(await db.transaction((tx) => add(tx, note).then(() => stored(note)))).toBe(false);
    expect(await stored(note)).toBe(true);
  });

  test('a transaction rolls back when its work throws', async () => {
    const note = uniqueName('note');
    const work = (tx) => add(tx, note).then(() => Promise.reject(new Error('changed my mind')));
    await expect(db.transaction(work)).rejects.toThrow('changed my mind');
    expect(await stored(note)).toBe(false);
  });

  test.each([
    ['caught', (tx) => tx.query('SELECT 1 / 0').catch(() => {})],
    ['not awaited', (tx) => void tx.query('SELECT 1 / 0').catch(() => {})],
  ])('a failed statement that was %s is never reported as a commit', async (_, fail) => {
    const note = uniqueName('note');
    await expect(db.transaction((tx) => add(tx, note).then(() => fail(tx)))).rejects.toThrow(TransactionAbortedError);
    expect(await stored(note)).toBe(false);
  });

  test('a failure that was rolled back to a savepoint does not stop the commit', async () => {
    const note = uniqueName('note');
    await db.transaction(async (tx) => {
      await add(tx, note);
      await tx.query('SAVEPOINT attempt');
      await add(tx, note).catch(() => tx.query('ROLLBACK TO attempt'));
    });
    expect(await stored(note)).toBe(true);
  });

  test('statements sent together in a transaction run one after another', async () => {
    const results = await db.transaction((tx) =>
      Promise.all(
        ['a', 'b', 'c'].map((letter) =>
          tx.query(
            `SELECT set_config('test.seen', concat(current_setting('test.seen', true), $1::text), true) AS seen`,
            [letter],
          ),
        ),
      ),
    );
    expect(results.map(({ rows }) => rows[0].seen)).toEqual(['a', 'ab', 'abc']);
  });

  test('a transaction that has ended refuses statements', async () => {
    const leaked = await db.transaction(async (tx) => tx);
    await expect(leaked.query('SELECT 1')).rejects.toThrow(TransactionEndedError);
  });

  test('no more than maxConnections transactions run at once', async () => {
    const narrow = openDatabase(driver, url, { maxConnections: 2 });
    let running = 0;
    let most = 0;
    const work = async (tx) => {
      most = Math.max(most, ++running);
      await tx.query('SELECT 1');
      running--;
    };
    await Promise.all(Array.from({ length: 8 }, () => narrow.transaction(work)));
    expect(most).toBeLessThanOrEqual(2);
  });

  test('a statement with no answer is given up on, and its transaction never commits', async () => {
    const note = uniqueName('note');
    const impatient = openDatabase(driver, url, { timeoutMs: 500 });
    const lock = (tx) => tx.query('SELECT CAST(pg_advisory_xact_lock(hashtext($1::text)) AS text)', [note]);
    await db.transaction(async (holder) => {
      await lock(holder);
      const work = (tx) => add(tx, note).then(() => lock(tx).catch(() => {}));
      await expect(impatient.transaction(work)).rejects.toThrow(TransactionAbortedError);
    });
    expect(await stored(note)).toBe(false);
  });
});
