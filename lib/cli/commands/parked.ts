import type { Command } from 'commander';
import { listParked, selectParked, unpark } from '../../operations/parked.js';
import { limitOption, reasonOption } from '../arguments.js';
import { someOrAll } from '../choice.js';
import { table } from '../output.js';
import type { Session } from '../session.js';
import { count, cutShort } from '../text.js';

export function parkedCommands(program: Command, session: Session): void {
  program
    .command('parked [name]')
    .description('list the events that the relay gave up on')
    .addOption(limitOption())
    .action(async (name: string | undefined, { limit }: { limit: number }) => {
      const parked = await session.collect(name, limit, listParked);
      const rows = parked.map((each) => [each.subscription, each.eventId, each.parkedAt, each.attempts, each.error]);
      const lines = [
        ...table(['subscription', 'event', 'parked at', 'attempts', 'error'], rows),
        ...cutShort(parked, limit),
        '',
        session.output.hint(`Mend the cause, then: outbox retry ${parked[0]?.subscription} --all`),
      ];
      session.output.result({ parked }, parked.length > 0 ? lines : 'Nothing is parked.');
    });

  someOrAll(program.command('retry <name>'), 'event ids')
    .description('have the relay try parked events again')
    .action(async (name: string, eventIds: string[]) => {
      const { db, subscription } = await session.subscription(name);
      const selection = await selectParked(db, subscription, eventIds);
      const retried = await unpark(db, selection, { operator: session.operator }, progress('Retried', selection.count));
      session.output.result({ retried }, `The relay will try ${count(retried, 'event')} again.`);
    });

  someOrAll(program.command('discard <name>'), 'event ids')
    .description('drop parked events, so that the events behind them flow')
    .addOption(reasonOption().makeOptionMandatory())
    .action(async (name: string, eventIds: string[], { reason }: { reason: string }) => {
      const { db, subscription } = await session.subscription(name);
      const selection = await selectParked(db, subscription, eventIds);
      if (selection.count > 0) {
        await session.confirm(`${subscription.name} will never be sent ${count(selection.count, 'parked event')}.`);
      }
      const why = { operator: session.operator, reason };
      const discarded = await unpark(db, selection, why, progress('Discarded', selection.count));
      session.output.result({ discarded }, `Discarded ${count(discarded, 'event')}.`);
    });

  const progress = (verb: string, total: number) => (done: number) =>
    session.output.progress(`${verb} ${done} of ${total}`);
}
