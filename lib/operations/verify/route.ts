import type { CanaryAnswer, ControlCall } from '../../consumer/control.js';
import { destinationKind } from '../../destinations/registry.js';
import { describeError } from '../../errors.js';
import { sendToLambda } from '../consumer-link.js';
import { deadLetterDepth, isMissingQueue, queueAttributes } from '../queues.js';
import type { SubscriptionSignals } from '../signals.js';
import type { Sighting } from './canary.js';
import { brokerFailure, inboxFailure, invokeFailure, isLasting } from './causes.js';
import { failed, type Hop, type Outcome, ok, skipped } from './hop.js';

// Room for a cold start and a cluster that is resuming.
const ANSWER_WITHIN_MS = 60_000;

/** The canary's way through one subscription. A hop is undefined while it is still awaited. */
export class Route {
  /** Its consumer has shown that it keeps a canary from the handler. */
  takesCanary = false;
  private queue?: Outcome;
  private consumer?: Outcome;
  private inbox?: Outcome;

  constructor(
    readonly subscription: SubscriptionSignals,
    private readonly canaryId: string,
  ) {}

  get isSettled(): boolean {
    return this.queue !== undefined && (!this.takesCanary || this.consumer !== undefined);
  }

  /** Decides whether this subscription is sent the canary, and tries its inbox. */
  async prepare(): Promise<void> {
    const { name, inbox, paused, state } = this.subscription;
    if (paused) return this.passOver(`It is paused (outbox resume ${name}).`);
    if (state === 'starting') return this.passOver('It is still starting.');
    if (!inbox?.functionArn) return this.passOver('What reads it would take a canary for an event.');

    const answer = await this.ask({ id: `${this.canaryId}-inbox`, write: true });
    if (!answer) return this.passOver('Its consumer did not confirm that it knows a canary.');
    this.takesCanary = true;
    if (answer.marked) this.inbox = ok('The consumer wrote a marker and read it back.');
    else this.failInbox(answer.problem ?? 'a marker that it wrote is not there');
  }

  /** Takes in the latest news. After the `last`, every hop has its outcome. */
  async follow({ unsent, heartbeat }: Sighting, last: boolean): Promise<void> {
    if (this.isSettled) return;
    const { id, name } = this.subscription;
    const waiting = unsent.find((each) => each.id === id);
    if (waiting) {
      if (waiting.error && (last || isLasting(waiting.error))) this.queue = brokerFailure(waiting.error);
      else if (!last) return;
      else if (!heartbeat) this.queue = skipped('No relay sent the canary.');
      else
        this.queue = failed('The canary is still waiting, behind a backlog or a rate limit.', 'outbox status --watch');
      this.consumer ??= skipped('The canary did not reach its queue.');
      return;
    }

    this.queue = ok('The queue accepted the canary.');
    const answer = this.consumer ? undefined : await this.ask({ id: this.canaryId });
    if (answer?.marked) this.consumer = ok('The consumer took the canary from its queue.');
    else if (answer?.problem) this.failInbox(answer.problem);
    else if (last) {
      this.consumer ??= failed(
        `The canary reached the queue of ${name}, and the consumer has not taken it.`,
        "check that the function's event source mapping is enabled and may receive from the queue, and that no backlog is ahead of it",
      );
    }
  }

  get hops(): Hop[] {
    const { name: subscription, destination } = this.subscription;
    const outcomes = [
      [destinationKind(destination).noun, this.queue],
      ['consumer', this.consumer],
      ['inbox', this.inbox],
    ] as const;
    return outcomes.flatMap(([hop, outcome]) => (outcome ? [{ hop, subscription, ...outcome }] : []));
  }

  /** Without a canary, a fault can still show in real events or in the queue itself. */
  private async passOver(why: string): Promise<void> {
    const { name, destination, lastError, lastErrorSeconds, oldestPendingSeconds, paused } = this.subscription;
    const missing =
      destination.type === 'sqs' && (await queueAttributes(destination.queueUrl).then(() => false, isMissingQueue));
    if (missing) this.queue = brokerFailure(`QueueDoesNotExist: ${destination.queueUrl}`);
    else if (!paused && lastError && (lastErrorSeconds ?? 0) < oldestPendingSeconds)
      this.queue = brokerFailure(lastError);
    else this.queue = skipped(`Sent no canary. ${why}`);
    if (await deadLetterDepth(destination).catch(() => null)) {
      this.consumer ??= failed(
        'Real events are being dead-lettered.',
        `read the consumer's log, and see: outbox dlq list ${name}`,
      );
    }
  }

  private failInbox(problem: string): void {
    this.inbox = inboxFailure(problem);
    this.consumer = skipped('Only a marker could show that it took the canary.');
  }

  /** Fails the consumer's hop if there is no proper answer. */
  private async ask(request: { id: string; write?: boolean }): Promise<CanaryAnswer | undefined> {
    const { name, inbox } = this.subscription;
    // To a handler that is no consumer after all, this is an empty batch.
    const call: ControlCall & { Records: [] } = { outboxControl: 'canary', request, Records: [] };
    try {
      const send = await sendToLambda(String(inbox?.functionArn), AbortSignal.timeout(ANSWER_WITHIN_MS));
      const answer = (await send(call)) as CanaryAnswer | null;
      if (answer?.subscription === name) return answer;
      this.consumer = failed(
        `Its function is not the consumer of ${name}, so the inbox guards nothing.`,
        'export the handler that auroraConsumer or dynamoDbConsumer returns, or subscribe without an inbox',
      );
    } catch (error) {
      this.consumer = invokeFailure(describeError(error));
    }
    return undefined;
  }
}
