import type { Filling } from '../../consumer/control.js';
import { OutboxError } from '../../errors.js';
import type { Link } from '../consumer-link.js';
import { PageSize } from '../pages.js';

/** Gives pages of messages to a second copy, and learns how many its consumer takes in one invocation. */
export class Feeder {
  readonly size = new PageSize();

  constructor(private readonly link: Link) {}

  /** Resolves once all are applied. Sending one again is harmless, since the copy's inbox knows it. */
  async feed(filling: Filling): Promise<void> {
    for (let at = 0; at < filling.bodies.length; ) {
      const bodies = filling.bodies.slice(at, at + this.size.rows);
      const { finished, applied } = await this.link.consumer.fill({ ...filling, bodies });
      if (!finished && applied === 0 && bodies.length === 1) {
        throw new OutboxError("The consumer ran out of time on a single event. Raise its function's timeout.");
      }
      this.size.after(finished);
      if (finished) at += bodies.length;
    }
  }

  /** The CloudEvents source of every message. */
  async source(): Promise<string> {
    return (await this.link.db.query<{ source: string }>('SELECT source FROM outbox.settings')).rows[0]?.source ?? '';
  }
}
