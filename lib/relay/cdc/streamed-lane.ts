import type { Lane } from '../lane.js';
import type { SubscriptionWork } from '../subscription-work.js';
import type { Stretch } from './ledger.js';
import type { Rendering, StreamedEvent } from './streamed-event.js';

/** A delivery that exists in the slot alone. */
export interface Unqueued {
  readonly subscription: number;
  readonly event: StreamedEvent;
  readonly stretch: Stretch;
  readonly readAt: number;
}

export interface LaneSurroundings {
  readonly rendering: Rendering;
  /** Events up to this position may yet commit with delivery rows from their producers. */
  readonly lastPolledPosition: number;
  work(subscription: number): SubscriptionWork | undefined;
  maybeSetAside(subscription: number, aggregateKey: number): boolean;
}

// How long a slow destination may hold the slot back.
const QUEUE_AFTER_MS = 1000;

/**
 * One subscription's lane, as the stream feeds it. Two rules keep each aggregate's order. An event is sent from memory
 * only while the relay holds everything that is on the to-do list before it. And an event goes on the to-do list only
 * together with every earlier one that is still in memory.
 */
export class StreamedLane {
  waitingSize = 0;
  private waiting: Unqueued[] = [];
  private readonly sending = new Set<Unqueued>();
  private sendingIn: { lane: Lane; token: number } | undefined;

  constructor(
    readonly subscription: number,
    readonly number: number,
    private readonly around: LaneSurroundings,
  ) {}

  /** Whether what waits could be sent as soon as it has been through the to-do list. */
  get isHeldUp(): boolean {
    return this.waiting.length > 0 && this.lane?.closing === false && this.work?.hasRoom === true;
  }

  private get work(): SubscriptionWork | undefined {
    return this.around.work(this.subscription);
  }

  private get lane(): Lane | undefined {
    return this.work?.lane(this.number);
  }

  add(delivery: Unqueued): void {
    if (this.waiting.length === 0 && this.sendStraight(delivery)) return;
    this.waiting.push(delivery);
    this.waitingSize += delivery.event.size;
  }

  /** Gives what arrived during a read its chance to go without a row. */
  retry(): void {
    for (const delivery of this.takeWaiting()) this.add(delivery);
  }

  /** What must go on the to-do list before the lane is next read or written: everything or nothing. */
  takeToQueue(forced: boolean): Unqueued[] {
    const { lane, sendingIn } = this;
    const [oldest] = this.sending;
    const dropped = oldest && (lane !== sendingIn?.lane || lane?.token !== sendingIn?.token || lane?.closing);
    const late = oldest && performance.now() - oldest.readAt > QUEUE_AFTER_MS;
    if (this.waiting.length > 0 || dropped) {
      if (lane) lane.hasMore = true;
    } else if (!forced && !late) return [];
    const taken = [...this.sending, ...this.takeWaiting()];
    this.sending.clear();
    return taken;
  }

  private takeWaiting(): Unqueued[] {
    const { waiting } = this;
    this.waiting = [];
    this.waitingSize = 0;
    return waiting;
  }

  private sendStraight(delivery: Unqueued): boolean {
    const { lane, subscription, around } = this;
    const { event } = delivery;
    if (!lane || lane.closing || lane.hasMore || !this.work?.hasRoom) return false;
    if (event.queueFor.includes(subscription) || around.maybeSetAside(subscription, event.aggregateKey)) return false;
    // Any earlier event of the aggregate may have a row, even when the one just before has none.
    if (!lane.hasRead(Math.min(event.previousPosition, around.lastPolledPosition))) return false;

    if (this.sending.size === 0) this.sendingIn = { lane, token: lane.token };
    this.sending.add(delivery);
    lane.add(
      event.delivery(subscription, around.rendering, () => {
        if (!this.sending.delete(delivery)) return false;
        delivery.stretch.open--;
        return true;
      }),
    );
    return true;
  }
}
