import type { Command } from 'commander';
import { countDeadLetters, listDeadLetters } from '../../operations/dead-letters/list.js';
import { settleDeadLetters } from '../../operations/dead-letters/settle.js';
import { limitOption, reasonOption } from '../arguments.js';
import { someOrAll } from '../choice.js';
import { table } from '../output.js';
import type { Session } from '../session.js';
import { count, number } from '../text.js';

const IDS = 'event ids or message ids';

export function dlqCommand(program: Command, session: Session): void {
  const dlq = program.command('dlq').description('list, redrive or discard what a consumer gave up on');

  dlq
    .command('list <name>')
    .description('list dead letters, and leave them where they are')
    .addOption(limitOption())
    .action(async (name: string, { limit }: { limit: number }) => {
      const { db, subscription } = await session.subscription(name);
      const depth = await countDeadLetters(db, subscription);
      const deadLetters = await listDeadLetters(db, subscription, limit);
      const total = Math.max(depth, deadLetters.length);
      const rows = deadLetters.map((each) => [
        each.eventId ?? each.messageId,
        each.eventType ?? '(no event)',
        each.aggregateVersion,
        each.sentAt,
        each.reason ?? "Received too often. See the consumer's log.",
      ]);
      const lines = [
        ...table(['event or message', 'type', 'version', 'sent', 'reason'], rows),
        ...(total > rows.length ? [`These are ${number(rows.length)} of about ${number(total)}.`] : []),
        '',
        session.output.hint(`Mend the cause, then: outbox dlq redrive ${subscription.name} --all`),
      ];
      session.output.result({ total, deadLetters }, total > 0 ? lines : 'There are no dead letters.');
    });

  someOrAll(dlq.command('redrive <name>'), IDS)
    .description('send dead letters back to their queue, in version order')
    .action(async (name: string, ids: string[]) => {
      const redriven = await settle(name, ids);
      session.output.result({ redriven }, `Redrove ${count(redriven, 'dead letter')}.`);
    });

  someOrAll(dlq.command('discard <name>'), IDS)
    .description('drop dead letters; a strict consumer is told to move on')
    .addOption(reasonOption().makeOptionMandatory())
    .action(async (name: string, ids: string[], { reason }: { reason: string }) => {
      const discarded = await settle(name, ids, reason);
      session.output.result({ discarded }, `Discarded ${count(discarded, 'dead letter')}.`);
    });

  async function settle(name: string, ids: string[], reason?: string): Promise<number> {
    const { db, subscription } = await session.subscription(name);
    if (reason !== undefined) {
      const which =
        ids.length > 0
          ? `the dead letters of ${count(ids.length, 'id')}`
          : `all dead letters, now about ${number(await countDeadLetters(db, subscription))},`;
      await session.confirm(`This drops ${which} for ${subscription.name}.`);
    }
    return settleDeadLetters(db, subscription, {
      ids: ids.length > 0 ? ids : undefined,
      operator: session.operator,
      reason,
      onProgress: (step, letters) => session.output.progress(`${step} ${count(letters, 'dead letter')}`),
    });
  }
}
