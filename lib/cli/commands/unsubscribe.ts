import type { Command } from 'commander';
import { discardSubscription, removeSubscription } from '../../operations/discard-subscription.js';
import { countUndelivered } from '../../operations/signals.js';
import { reasonOption } from '../arguments.js';
import type { Session } from '../session.js';
import { count } from '../text.js';

export function unsubscribeCommand(program: Command, session: Session): void {
  program
    .command('unsubscribe <name>')
    .description('remove a subscription; its undelivered work is kept until it is discarded')
    .option('--discard', 'also drop its undelivered work, and forget it')
    .addOption(reasonOption())
    .action(async (wanted: string, { discard, reason }: { discard?: boolean; reason?: string }, command: Command) => {
      if (discard && !reason) command.error('error: --discard needs --reason TEXT, for the audit log.');
      const { db, subscription } = await session.subscription(wanted);
      const { name } = subscription;
      const { operator, output } = session;
      const kept = await countUndelivered(db, name);
      if (discard) await session.confirm(`This deletes ${name}, and drops its ${count(kept, 'undelivered event')}.`);
      else if (subscription.state !== 'removed') await session.confirm(`${name} will be sent no more events.`);
      await removeSubscription(db, subscription, { operator, reason });

      if (!discard || !reason) {
        return output.result({ name, kept }, [
          `${name} is removed, and keeps ${count(kept, 'undelivered event')}. Subscribing it again catches up.`,
          output.hint(
            `It also keeps all newer events from retention, until: outbox unsubscribe ${name} --discard --reason TEXT`,
          ),
        ]);
      }
      const discarded = await discardSubscription(db, subscription, {
        operator,
        reason,
        onWaiting: () => output.progress('Waiting for older transactions to end'),
        onProgress: (done) => output.progress(`Discarded ${count(done, 'event')}`),
      });
      output.result({ name, discarded }, `${name} is deleted, with ${count(discarded, 'undelivered event')}.`);
    });
}
