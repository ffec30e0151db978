import type { Command } from 'commander';
import { findEvent } from '../../operations/events.js';
import { traceEvent, withDeadLetters } from '../../operations/trace.js';
import { table } from '../output.js';
import type { Session } from '../session.js';

export function traceCommand(program: Command, session: Session): void {
  program
    .command('trace <event-id>')
    .description('show where an event stands for each subscription')
    .action(async (eventId: string) => {
      const db = await session.database();
      const event = await findEvent(db, eventId);
      const subscriptions = await traceEvent(db, event);
      const rows = subscriptions.map(({ subscription, state, inbox, detail }) => [subscription, state, inbox, detail]);
      const suspects = await withDeadLetters(db, subscriptions);
      session.output.result({ event, subscriptions }, [
        `${event.eventType}, version ${event.aggregateVersion} of ${event.aggregateType} ${event.aggregateId}, written ${event.time}`,
        '',
        ...(rows.length > 0
          ? table(['subscription', 'state', 'inbox', 'detail'], rows)
          : ['There is no subscription.']),
        ...suspects.map((name) =>
          session.output.hint(`It may be among the dead letters of ${name}. See: outbox dlq list ${name}`),
        ),
      ]);
    });
}
