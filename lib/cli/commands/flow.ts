import type { Command } from 'commander';
import { setPaused, setRateLimit } from '../../operations/flow.js';
import { rate } from '../arguments.js';
import type { Session } from '../session.js';

export function flowCommands(program: Command, session: Session): void {
  const pauseOrResume = (paused: boolean) => async (wanted: string) => {
    const { db, subscription } = await session.subscription(wanted);
    const { name, state } = subscription;
    const { changed } = await setPaused(db, subscription, paused, session.operator);
    session.output.result({ name, paused, changed }, [
      paused
        ? session.output.hint(`${name} is paused. Its events wait until: outbox resume ${name}`)
        : `${name} is not paused any more.`,
      ...(state === 'removed' ? ['It is removed, so nothing is sent until it is subscribed again.'] : []),
    ]);
  };

  program
    .command('pause <name>')
    .description('stop sending to a subscription; its events wait')
    .action(pauseOrResume(true));
  program.command('resume <name>').description('send to a paused subscription again').action(pauseOrResume(false));

  program
    .command('limit <name>')
    .description('cap how fast a subscription is sent events, by all relays together')
    .argument('<rate>', 'events a second, or off', (text) => (text.trim().toLowerCase() === 'off' ? 'off' : rate(text)))
    .action(async (wanted: string, limit: number | 'off') => {
      const { db, subscription } = await session.subscription(wanted);
      const { name } = subscription;
      const eventsPerSecond = limit === 'off' ? null : limit;
      const { changed } = await setRateLimit(db, subscription, eventsPerSecond, session.operator);
      session.output.result(
        { name, eventsPerSecond, changed },
        limit === 'off' ? `${name} has no rate limit.` : `${name} is sent at most ${limit} events a second.`,
      );
    });
}
