import type { Database } from '../../database/database.js';
import { AlarmClock } from '../alarm-clock.js';
import type { LaneProgress } from '../exchange.js';
import type { SubscriptionWork } from '../subscription-work.js';
import { Intake } from './intake.js';
import { Ledger, type Mark } from './ledger.js';
import type { SlotReader } from './slot-reader.js';
import { checkpointStream, queueStreamed, type StreamLease } from './statements.js';

const LEAVING_PATIENCE_MS = 300;

/** One relay's hold on the slot, from taking the stream's lease to losing or releasing it. */
export class Stream {
  readonly intake: Intake;
  readonly startedAt = performance.now();
  /** Set once the replication connection has failed. */
  failure: { readonly error: unknown } | undefined;
  hasReadCommit = false;
  private readonly ledger = new Ledger();
  private readonly commitRead = new AlarmClock();
  private confirmedLsn: string;
  private eventsRead = 0;
  private inTransaction = false;
  private sentMark: (Mark & { name: string }) | undefined;
  private readMarkName: string | undefined;
  private recordedMark: Mark | undefined;

  constructor(
    private readonly db: Database,
    private readonly lease: StreamLease,
    private readonly reader: SlotReader,
    works: ReadonlyMap<number, SubscriptionWork>,
    wake: () => void,
  ) {
    this.confirmedLsn = lease.confirmedLsn;
    const pollingIsOver = lease.throughPosition > lease.lastPolledPosition;
    this.intake = new Intake(works, pollingIsOver ? 0 : lease.lastPolledPosition, wake);
    // The stream's last holder may have queued more since these lanes were read.
    for (const work of works.values()) work.expectMore();
    reader.start(lease, {
      event: (event) => {
        const wasSettled = this.isSettled;
        this.eventsRead++;
        this.inTransaction = true;
        if (wasSettled) wake();
        return event.position > lease.throughPosition ? this.intake.add(event, this.ledger.current) : undefined;
      },
      mark: (name) => {
        this.ledger.current.markName = name;
      },
      commit: (endLsn) => {
        this.hasReadCommit = true;
        this.inTransaction = false;
        this.readMarkName = this.ledger.current.markName ?? this.readMarkName;
        this.ledger.commit(endLsn);
        this.commitRead.wake();
      },
      broken: (error) => {
        this.failure ??= { error };
        wake();
      },
    });
  }

  /** Whether another checkpoint would tell the database nothing new. */
  get isSettled(): boolean {
    const { recordedMark: recorded, sentMark: sent } = this;
    if (!recorded || !sent) return false;
    return (
      recorded.eventsRead === this.eventsRead &&
      recorded.position === sent.position &&
      recorded.settled === sent.settled
    );
  }

  /** Records progress, and only then confirms it to the slot. False if the stream is no longer this relay's. */
  async checkpoint(source: string, settled: number): Promise<boolean> {
    const { eventsRead } = this;
    const finished = this.ledger.takeFinished();
    const name = `outbox:${crypto.randomUUID()}`;
    const answer = await checkpointStream(this.db, this.lease.token, finished, name);
    if (!answer) return false;
    this.sentMark = { ...answer.mark, settled, eventsRead, name };
    this.recordedMark = finished.mark ?? this.recordedMark;
    this.ledger.expect(name, this.sentMark);
    this.confirm(finished.lsn);
    const rendering = { source, generation: answer.generation, clockOffsetMs: answer.nowMs - performance.now() };
    this.intake.follow(rendering, answer.setAside ?? {});
    return true;
  }

  /** Writes the delivery rows that this progress calls for. Returns how many, or null if the stream is lost. */
  async queue(progress: readonly LaneProgress[] | 'all'): Promise<number | null> {
    const deliveries = this.intake.takeToQueue(progress);
    if (deliveries.length > 0 && !(await queueStreamed(this.db, this.lease.token, deliveries))) return null;
    for (const { stretch } of deliveries) stretch.open--;
    return deliveries.length;
  }

  /** Reads on to the last checkpoint's mark, for a moment, so that the backlog is counted exactly once this relay is gone. */
  reachMark(): Promise<void> {
    return this.readUntil(() => this.readMarkName === this.sentMark?.name);
  }

  /** Leaves nothing in memory alone, so that the next relay repeats nothing. */
  async release(): Promise<boolean> {
    // The next relay is given a half-read transaction again from its start.
    await this.readUntil(() => !this.inTransaction);
    this.reader.stopListening();
    if ((await this.queue('all')) === null) return false;
    const finished = this.ledger.takeFinished();
    if (!(await checkpointStream(this.db, this.lease.token, finished, null))) return false;
    this.confirm(finished.lsn);
    return true;
  }

  close(): void {
    this.reader.close();
  }

  private async readUntil(reached: () => boolean): Promise<void> {
    const deadline = performance.now() + LEAVING_PATIENCE_MS;
    while (!reached() && performance.now() < deadline) await this.commitRead.sleep(deadline - performance.now());
  }

  private confirm(lsn = this.confirmedLsn): void {
    this.confirmedLsn = lsn;
    this.reader.confirm(lsn);
  }
}
