import type { OutboxEvent } from '../event/event.js';
import { logger } from '../telemetry/logger.js';
import { type HandlerContext, handlerContext } from './context.js';
import type { Deadline } from './deadline.js';
import { fetchMissing } from './fetch-missing.js';
import type { Inbox, Receipt, Verdict } from './inbox.js';
import { logFields, type Message, withNote } from './message.js';
import type { ConsumerSettings } from './options.js';
import { describeWithoutPayload } from './redact.js';
import { isWanted, understand } from './understand.js';

export interface ApplierParts<Tools> {
  readonly inbox: Inbox<Tools>;
  readonly handle: (event: OutboxEvent, context: HandlerContext, tools: Tools) => unknown;
  readonly settings: ConsumerSettings;
  readonly space: string;
  /** Whether a message's effects are skipped. */
  readonly rebuilding: (message: Message) => boolean;
  readonly deadline: Deadline;
  readonly onVerdict: (verdict: Verdict) => void;
}

/** Resolves once the message is safe elsewhere, so that work can go on without it. Otherwise it throws. */
export type OnFailure = (message: Message, error: unknown) => Promise<void>;

/** Applies messages in one space of an inbox, wherever they come from. */
export class Applier<Tools> {
  constructor(private readonly parts: ApplierParts<Tools>) {}

  /** Applies a message, then the held events that it unblocks. Returns false if time ran out before those were done. */
  async apply(message: Message, onFailure: OnFailure): Promise<boolean> {
    const { inbox, settings, deadline, onVerdict } = this.parts;
    // Under `latest`, a version that never reaches the handler must not make it skip an older one.
    if (settings.ordering !== 'strict' && !isWanted(message, settings)) {
      onVerdict('skip');
      return true;
    }
    if (message.startsHere && settings.ordering === 'strict' && !(await this.applyHeldBefore(message, onFailure))) {
      return false;
    }

    const receipt = await this.receive(message).catch((error: unknown) => onFailure(message, error));
    if (!receipt) return true;
    let unblocked = (receipt.verdict === 'held' && (await this.fillGap(message))) || receipt.unblocked;
    while (unblocked) {
      if (!deadline.allowsAnother) return false;
      const held = (await deadline.forInbox(inbox.nextHeld(message, settings.ordering)))?.ready;
      if (!held) break;
      unblocked = await this.applyHeld(held, onFailure);
    }
    return true;
  }

  /** Events sent before a subscription turned strict can wait for versions that never come. Its start would skip them. */
  private async applyHeldBefore(start: Message, onFailure: OnFailure): Promise<boolean> {
    const { inbox, deadline } = this.parts;
    while (deadline.allowsAnother) {
      const held = (await deadline.forInbox(inbox.nextHeld(start, 'latest')))?.ready;
      if (!held || held.version >= start.version) return true;
      await this.applyHeld(withNote(held.body, 'startshere'), onFailure);
    }
    return false;
  }

  /** Returns whether another held event may now be ready. */
  private async applyHeld(held: Message, onFailure: OnFailure): Promise<boolean> {
    const { inbox, deadline } = this.parts;
    try {
      return (await this.receive(held)).unblocked;
    } catch (error) {
      await onFailure(held, error);
      await deadline.forDeadLetter(inbox.release(held));
      return true;
    }
  }

  private async receive(message: Message): Promise<Receipt> {
    const { inbox, handle, settings, space, deadline, onVerdict } = this.parts;
    const rebuilding = this.parts.rebuilding(message);
    const filtered = !isWanted(message, settings);
    const receipt = await deadline.forInbox(
      inbox.receive(message, async (tools) => {
        if (filtered) return;
        const event = await understand(message, settings);
        const context = handlerContext(message, settings.subscription, { signal: deadline.signal, space, rebuilding });
        await deadline.forHandler(() => handle(event, context, tools));
      }),
    );
    onVerdict(filtered && receipt.verdict === 'apply' ? 'skip' : receipt.verdict);
    logger().debug('Received an event', { space, verdict: receipt.verdict, filtered, ...logFields(message) });
    return receipt;
  }

  /** Returns whether a held event may now be ready. */
  private async fillGap(held: Message): Promise<boolean> {
    const { inbox, settings, space, deadline } = this.parts;
    const hook = settings.fetchMissing;
    if (!hook) return false;
    let fetched: readonly Message[] = [];
    try {
      const gap = await deadline.forInbox(inbox.nextHeld(held, settings.ordering));
      if (!gap || gap.ready) return gap !== undefined;
      fetched = await deadline.forHandler(() => fetchMissing(hook, held, gap));
      for (const message of fetched) await this.receive(message);
    } catch (error) {
      // The event is safely held. Failing it would block its group, and with it the very event that is missing.
      logger().warn('Could not fill a gap', {
        space,
        ...logFields(held),
        error: describeWithoutPayload(
          error,
          [held, ...fetched].map(({ payload }) => payload),
        ),
      });
    }
    return true;
  }
}
