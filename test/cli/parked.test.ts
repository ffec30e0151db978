import { describe, expect, test } from 'vitest';
import { arrived } from '../support/aws.js';
import { useOperator, WAYS } from '../support/operator.js';
import { rejectEvents, versionsByAggregate } from '../support/relay.js';

describe.each(WAYS)('by %s', (way) => {
  const cli = useOperator(way);

  async function parkFirstOfA(...options: string[]) {
    const { queue } = await cli.subscribe('orders', ...options);
    await cli.write(['a', 'a', 'b']);
    await cli.park(['order:a:1']);
    return queue;
  }

  test('parked lists the event with its error, and trace says what waits for it', async () => {
    await parkFirstOfA();
    expect((await cli.json('parked')).parked).toMatchObject([
      { subscription: 'orders', eventId: 'order:a:1', attempts: 3 },
    ]);
    expect((await cli.run('parked', 'orders')).stdout).toMatch(
      /orders +order:a:1 .*refused[\s\S]*outbox retry orders --all/,
    );
    expect((await cli.json('trace', 'order:a:1')).subscriptions).toMatchObject([{ state: 'parked' }]);
    expect((await cli.run('trace', 'order:a:2')).stdout).toMatch(/orders +behind parked +- +waits for order:a:1/);
  });

  test("a suggested command names the same target, and a user's text that looks like one is left alone", async () => {
    await cli.subscribe();
    await cli.write(['a']);
    await cli.park(['order:a:1'], 'see outbox status');
    const target = way === '--stack' ? '--stack Stack_\\w+' : '--database-url URL';
    expect((await cli.run('parked')).stdout).toMatch(
      new RegExp(`see outbox status\n\n.*: outbox retry orders --all ${target}\n$`),
    );
    expect((await cli.run('status')).stdout).toMatch(new RegExp(`: outbox parked orders ${target}\n`));
    expect((await cli.run('retry', 'orders', 'outbox status')).stderr).toMatch(
      new RegExp(`"outbox status" is not parked.*See: outbox parked orders ${target}\n$`),
    );
  });

  test('retry changes nothing if one id is not parked, or if it is not told which', async () => {
    await parkFirstOfA();
    expect(await cli.run('retry', 'orders', 'order:a:1', 'order:b:1')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('"order:b:1" is not parked for orders'),
    });
    expect((await cli.run('retry', 'orders')).code).toBe(2);
    expect((await cli.run('retry', 'orders', 'order:a:1', '--all')).code).toBe(2);
    expect(await cli.status()).toMatchObject({ parked: 1 });
  });

  test('discard drops nothing without a reason and consent', async () => {
    await parkFirstOfA();
    const discard = ['discard', 'orders', '--all', '--reason'];
    expect((await cli.run('discard', 'orders', '--all', '--yes')).code).toBe(2);
    expect((await cli.run(...discard, ' ', '--yes')).code).toBe(2);
    expect(await cli.run(...discard, 'bad')).toMatchObject({ code: 1, stderr: expect.stringContaining('add --yes') });
    expect((await cli.start([...discard, 'bad'], 'n').done).code).toBe(1);
    expect((await cli.start([...discard, 'bad'], '').done).code).toBe(1);
    expect(await cli.status()).toMatchObject({ parked: 1 });
  });

  test('discard is recorded, and lets later events through', async () => {
    const queue = await parkFirstOfA();
    const { stdout } = await cli.start(['discard', 'orders', 'order:a:1', '--reason', "it's a test order"], 'y').done;
    expect(stdout).toBe('Discarded 1 event.\n');
    await cli.drain();
    expect(versionsByAggregate(queue)).toEqual({ a: [2], b: [1] });
    expect((await cli.json('trace', 'order:a:1')).subscriptions).toMatchObject([
      { state: 'discarded', detail: "it's a test order" },
    ]);
    expect((await cli.json('audit', '--event-id', 'order:a:1')).acts).toMatchObject([{ action: 'discard' }]);
  });

  // The rest is the same on both drivers, and runs on the stricter one.
  if (way !== '--stack') return;

  test('a strict consumer is told of a discarded event in its place', async () => {
    const queue = await parkFirstOfA('--strict');
    await cli.json('discard', 'orders', '--all', '--reason', 'bad', '--yes');
    await cli.drain();
    expect(arrived(queue).filter(({ subject }) => subject === 'a')).toMatchObject([
      { aggregateversion: '1', type: 'outbox.discarded', data: null },
      { aggregateversion: '2', type: 'Changed' },
    ]);
  });

  test('an event that SQS rejects is parked, and retry sends it before those behind it', async () => {
    const { queue } = await cli.subscribe();
    await cli.write(['a', 'a', 'b']);
    const rejecting = rejectEvents(({ id }) => id === 'order:a:1');
    expect(await cli.drain()).toEqual({ delivered: 1 });
    expect(await cli.status()).toMatchObject({ pending: 0, parked: 1, behindParked: 1, oldestPendingSeconds: 0 });

    rejecting.lift();
    expect(await cli.json('retry', 'orders', 'order:a:1')).toEqual({ retried: 1 });
    await cli.drain();
    expect(versionsByAggregate(queue)).toEqual({ a: [1, 2], b: [1] });
  });

  test('parked and retry --all cover more events than one reply holds', async () => {
    await cli.subscribe();
    await cli.write(Array.from({ length: 510 }, (_, index) => `a${index}`));
    await cli.park(await cli.eventIds(), '語'.repeat(1000));
    const { parked } = await cli.json('parked', '--limit', '1,000');
    expect(new Set(parked.map(({ eventId }) => eventId)).size).toBe(510);
    expect(await cli.json('retry', 'orders', '--all', '--yes')).toEqual({ retried: 510 });
    expect((await cli.run('parked')).stdout).toBe('Nothing is parked.\n');
  });
});
