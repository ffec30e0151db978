import type { Command } from 'commander';
import { listHeld } from '../../operations/held.js';
import { limitOption } from '../arguments.js';
import { table } from '../output.js';
import type { Session } from '../session.js';
import { cutShort } from '../text.js';

export function heldCommand(program: Command, session: Session): void {
  program
    .command('held [name]')
    .description('list the events that a strict consumer holds until an earlier version comes')
    .addOption(limitOption())
    .action(async (name: string | undefined, { limit }: { limit: number }) => {
      const held = await session.collect(name, limit, async (db, subscription, room) =>
        (await listHeld(db, subscription, room)).map((event) => ({ subscription: subscription.name, ...event })),
      );
      const rows = held.map((each) => [
        each.subscription,
        each.eventId,
        `${each.aggregateType} ${each.aggregateId}`,
        each.version,
        each.awaitedVersion,
        each.heldAt.toISOString(),
      ]);
      const lines = [
        ...table(['subscription', 'event', 'aggregate', 'version', 'waits for', 'held since'], rows),
        ...cutShort(held, limit),
        '',
        session.output.hint(
          `A missing version is usually dead-lettered. See: outbox dlq list ${held[0]?.subscription}`,
        ),
      ];
      session.output.result({ held }, held.length > 0 ? lines : 'Nothing is held.');
    });
}
