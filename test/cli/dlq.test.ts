import { beforeEach, describe, expect, test } from 'vitest';
import { sqsEventFor } from '../../lib/index.js';
import { arrived, aws, makeQueue } from '../support/aws.js';
import { skipReceiveWaits, useOperator, WAYS } from '../support/operator.js';
import { versionsByAggregate } from '../support/relay.js';

const upTo = (last: number) => Array.from({ length: last }, (_, index) => index + 1);
const reason = (text: string) => ({ 'outbox.reason': { DataType: 'String', StringValue: text } });

function deadLetter(queue, aggregateId: string, versions: number[], payload = {}) {
  for (const aggregateVersion of versions) {
    const event = { aggregateType: 'order', aggregateId, aggregateVersion, eventType: 'Changed', payload };
    const [{ body, messageId, attributes }] = sqsEventFor(event).Records;
    queue.send({
      MessageBody: body,
      MessageGroupId: attributes.MessageGroupId,
      MessageDeduplicationId: messageId,
      MessageAttributes: reason('no \x9b stock'),
    });
  }
}
const idsIn = (queue) => queue.messages().map(({ body }) => JSON.parse(body).id);

describe.each(WAYS)('by %s', (way) => {
  const cli = useOperator(way);
  beforeEach(() => void skipReceiveWaits());

  test('doctor, trace and verify point to dead letters', async () => {
    const { deadLetters } = await cli.subscribe();
    await cli.write(['a']);
    await cli.drain();
    const ask = () =>
      Promise.all(['doctor', 'trace order:a:1', 'verify --wait 1s'].map((line) => cli.run(...line.split(' '))));
    for (const { stdout } of await ask()) expect(stdout).not.toContain('outbox dlq list');
    deadLetter(deadLetters, 'a', [1]);
    const answers = await ask();
    for (const { stdout } of answers) expect(stdout).toContain('outbox dlq list orders');
    expect(answers[0].code).toBe(1);
  });

  test('dlq list shows each dead letter with its reason, and leaves it in the queue', async () => {
    const { deadLetters } = await cli.subscribe();
    expect((await cli.run('dlq', 'list', 'orders')).stdout).toBe('There are no dead letters.\n');
    deadLetter(deadLetters, 'a', [1, 2]);
    deadLetters.send({ MessageBody: 'not json', MessageGroupId: 'x', MessageDeduplicationId: 'x' });

    expect(await cli.json('dlq', 'list', 'orders')).toMatchObject({
      total: 3,
      deadLetters: [{ eventId: 'order:a:1', reason: 'no \x9b stock' }, { eventId: 'order:a:2' }, { eventId: null }],
    });
    expect((await cli.run('dlq', 'list', 'orders')).stdout).toMatch(/order:a:1 .*no \\u009b stock[\s\S]*\(no event\)/);
    expect(deadLetters.depth()).toMatchObject({ visible: 3, inFlight: 0 });
    expect(await cli.status()).toMatchObject({ deadLetters: 3 });
  });

  test('redrive goes in version order, however the dead letters lie, and keeps a large body exact', async () => {
    const { queue, deadLetters } = await cli.subscribe();
    deadLetter(deadLetters, 'a', upTo(12).reverse());
    deadLetter(deadLetters, 'b', [2, 1], { text: '語'.repeat(300_000) });
    const bodies = deadLetters.messages().map(({ body }) => body);

    expect(await cli.json('dlq', 'redrive', 'orders', '--all')).toEqual({ redriven: 14 });
    expect(versionsByAggregate(queue)).toEqual({ a: upTo(12), b: [1, 2] });
    expect(queue.messages().every(({ body }) => bodies.includes(body))).toBe(true);
    expect(await cli.status()).toMatchObject({ deadLetters: 0 });
  });

  test('discard needs consent, drops only what is named, and tells a strict consumer to move on', async () => {
    const { queue, deadLetters } = await cli.subscribe('orders', '--strict');
    deadLetter(deadLetters, 'a', [1, 2], { secret: true });
    const discard = (id: string, ...more: string[]) =>
      cli.run('dlq', 'discard', 'orders', id, '--reason', 'bad', ...more);
    expect((await discard('--all')).stderr).toMatch(/now about 2,.*add --yes/);
    expect((await discard('order:a:9', '--yes')).stderr).toMatch(/"order:a:9" is not among the dead letters/);
    expect(idsIn(deadLetters)).toEqual(['order:a:1', 'order:a:2']);

    expect((await discard('order:a:1', '--yes')).stdout).toBe('Discarded 1 dead letter.\n');
    expect(idsIn(deadLetters)).toEqual(['order:a:2']);
    expect(arrived(queue)).toMatchObject([{ id: 'order:a:1', type: 'outbox.discarded', data: null }]);
    expect((await cli.json('audit')).acts).toMatchObject([
      { action: 'dlq discard', eventId: 'order:a:1', reason: 'bad' },
    ]);
  });

  test('discard sends any other consumer nothing', async () => {
    const { queue, deadLetters } = await cli.subscribe();
    deadLetter(deadLetters, 'a', [1]);
    expect(await cli.json('dlq', 'discard', 'orders', '--all', '--reason', 'bad', '-y')).toEqual({ discarded: 1 });
    expect([queue.messages(), deadLetters.messages()]).toEqual([[], []]);
  });

  test('a subscription with no dead-letter queue is told how to get one', async () => {
    await cli.json('subscribe', 'bare', '--queue-url', makeQueue().url);
    expect((await cli.run('dlq', 'list', 'bare')).stderr).toMatch(/bare has no dead-letter queue. Give its queue/);
  });

  // The rest is the same on both drivers, and runs on the stricter one.
  if (way !== '--stack') return;

  test('redrive is not swallowed by deduplication, even when the message fails again at once', async () => {
    const { queue, deadLetters } = await cli.subscribe();
    await cli.write(['a']);
    await cli.drain();
    for (const arrivals of [2, 3]) {
      await queue.receive({ visibilitySeconds: 0 });
      await queue.receive();
      expect(idsIn(deadLetters)).toEqual(['order:a:1']);
      await cli.json('dlq', 'redrive', 'orders', 'order:a:1');
      expect(arrived(queue)).toHaveLength(arrivals);
    }
  });

  test.each([
    ['a dead letter cannot be deleted', { kind: 'error', operation: 'DeleteMessageBatch', error: 'AccessDenied' }],
    ['a send fails', { kind: 'error', operation: 'SendMessageBatch', error: 'AccessDenied' }],
    ['the answer to a send is lost', { kind: 'lose-answer', operation: 'SendMessageBatch' }],
    ['one entry fails', { kind: 'fail-entries', operation: 'SendMessageBatch', entries: (_, index) => index === 0 }],
  ])('a redrive that stops because %s loses and reorders nothing, and a repeat finishes it', async (_, fault: any) => {
    const { queue, deadLetters } = await cli.subscribe();
    deadLetter(deadLetters, 'a', upTo(8).reverse());
    deadLetter(deadLetters, 'b', [3, 1, 2]);
    let calls = 0;
    const injected = aws.faults.inject({ ...fault, status: 403, when: () => ++calls > 1 });
    expect((await cli.run('dlq', 'redrive', 'orders', '--all')).code).toBe(1);
    injected.lift();
    expect((await cli.status()).deadLetters).toBeGreaterThan(0);

    await cli.json('dlq', 'redrive', 'orders', '--all');
    expect(versionsByAggregate(queue)).toEqual({ a: upTo(8), b: [1, 2, 3] });
    expect(await cli.status()).toMatchObject({ deadLetters: 0 });
  });

  test('redrive waits for an earlier version that a killed command left out of sight', async () => {
    const { queue, deadLetters } = await cli.subscribe();
    deadLetter(deadLetters, 'a', [2, 1]);
    deadLetter(deadLetters, 'b', [1]);
    await deadLetters.receive({ visibilitySeconds: 30 });
    await cli.json('dlq', 'redrive', 'orders', '--all');
    expect(versionsByAggregate(queue)).toEqual({ a: [1, 2], b: [1] });
  });

  test('redrive ends although a failing consumer keeps refilling the dead-letter queue', async () => {
    const { queue, deadLetters } = await cli.subscribe();
    deadLetter(deadLetters, 'a', [2, 1]);
    let version = 2;
    const refill = () => {
      deadLetter(deadLetters, 'a', [++version]);
      return false;
    };
    aws.faults.inject({ kind: 'throttle', operation: 'ReceiveMessage', when: refill });
    const { redriven } = await cli.json('dlq', 'redrive', 'orders', '--all');
    expect(versionsByAggregate(queue)).toEqual({ a: upTo(redriven) });
    expect(redriven).toBeGreaterThanOrEqual(2);
    expect(deadLetters.depth().visible).toBe(version - redriven);
  });
});
