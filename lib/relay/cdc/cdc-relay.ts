import { describeError } from '../../errors.js';
import { finishStopping, startStreaming, stopStreaming } from '../../transitions/streaming.js';
import { pause } from '../../waiting.js';
import { backoffMs } from '../backoff.js';
import type { LaneProgress } from '../exchange.js';
import type { Heartbeat } from '../heartbeat.js';
import type { RelayOptions } from '../options.js';
import { SideJobs } from '../side-jobs.js';
import type { SubscriptionWork } from '../subscription-work.js';
import { checkCanStream, SlotReader } from './slot-reader.js';
import { claimStream } from './statements.js';
import { Stream } from './stream.js';

const FALL_BACK_AFTER_FAILURES = 3;
const STEADY_AFTER_MS = 60_000;
const CHECKPOINT_MS = 250;
// Shorter than a statement's time limit.
const SLOT_PATIENCE_MS = 8000;
// A slot gives a transaction whole or not at all, so one that outlasts a scheduled relay would be begun for ever.
const STALLED_AFTER_MS = 30_000;

/** What CDC adds to a relay. The first relay in line reads the slot, and falls back to polling when it cannot. */
export class CdcRelay {
  private stream: Stream | undefined;
  /** Connected while the slot is still another relay's, which shortens the hand-over. */
  private spare: SlotReader | undefined;
  private led = false;
  private failures = 0;
  private restarts = 0;
  private readonly restart: SideJobs;

  constructor(
    private readonly options: RelayOptions,
    private readonly relayId: string,
    private readonly works: ReadonlyMap<number, SubscriptionWork>,
    private readonly wake: () => void,
  ) {
    this.restart = new SideJobs((_, signal) => this.startAgain(signal), this.report);
  }

  /** How long after one renewal the next is due. */
  get renewalMs(): number {
    if (this.stream?.failure) return 0;
    return this.stream?.isSettled === false ? CHECKPOINT_MS : Infinity;
  }

  private get streamedForMs(): number {
    return this.stream ? performance.now() - this.stream.startedAt : 0;
  }

  get hasWaiting(): boolean {
    return this.stream?.intake.hasWaiting === true;
  }

  get isHeldUp(): boolean {
    return this.stream?.intake.isHeldUp === true;
  }

  /** Follows a heartbeat. Returns false if the stream was lost, so that the lanes must start afresh. */
  async follow({ cdc, source, relayCount }: Heartbeat, settled: number): Promise<boolean> {
    const { db } = this.options;
    const streams = cdc?.state === 'streaming' && cdc.leads;
    this.restart.update(cdc?.leads && cdc.state === 'off' ? ['slot'] : []);
    // An operator who turns CDC off may lack the right to drop the slot.
    if (cdc ? cdc.leads && cdc.state === 'stopping' : this.led) await finishStopping(db);
    this.led = cdc?.leads === true;

    if (!cdc || this.streamedForMs > STEADY_AFTER_MS) this.restarts = 0;

    if (!streams) this.dropSpare();
    else if (!this.stream) await this.claim();
    const { stream } = this;
    if (!stream) return true;
    // Its successor is waiting.
    if (!streams && relayCount > 0) return this.release(stream);
    // A lost slot is the better explanation of a broken connection, and the checkpoint finds it.
    if (!(await stream.checkpoint(source, settled))) return false;
    if (stream.hasReadCommit) this.failures = 0;
    if (stream.failure) {
      const { error } = stream.failure;
      if (++this.failures >= FALL_BACK_AFTER_FAILURES) {
        await stopStreaming(db, `The replication slot could not be read. ${describeError(error)}`);
      }
      throw error;
    }
    return streams || stream.reachMark().then(() => this.release(stream));
  }

  /** Call it in the same turn of the event loop as `progress` was taken, and record that only afterwards. */
  async beforeExchange(progress: readonly LaneProgress[]): Promise<'lost' | 'queued' | 'nothing'> {
    const queued = await this.stream?.queue(progress);
    return queued === null ? 'lost' : queued ? 'queued' : 'nothing';
  }

  afterExchange(): void {
    this.stream?.intake.afterRead();
  }

  /** Forgets whatever was read. The slot still has it. */
  abandon(): void {
    this.stream?.close();
    this.stream = undefined;
    this.dropSpare();
  }

  close(): Promise<void> {
    this.abandon();
    return this.restart.stop();
  }

  private async claim(): Promise<void> {
    const { db } = this.options;
    this.spare ??= new SlotReader(db);
    const lease = await claimStream(db, this.relayId);
    if (!lease) return;
    this.stream = new Stream(db, lease, this.spare, this.works, this.wake);
    this.spare = undefined;
  }

  private dropSpare(): void {
    this.spare?.close();
    this.spare = undefined;
  }

  private async release(stream: Stream): Promise<boolean> {
    if (!(await stream.release())) return false;
    const stalled = !stream.hasReadCommit && this.streamedForMs > STALLED_AFTER_MS;
    this.abandon();
    if (stalled) {
      await stopStreaming(this.options.db, 'A transaction took longer to come out of the slot than a relay runs.');
    }
    return true;
  }

  private async startAgain(signal: AbortSignal): Promise<void> {
    const { db } = this.options;
    // A stream that keeps breaking must leave polling the time to deliver.
    await pause(backoffMs(this.restarts++ * 2 + 1), signal);
    if (signal.aborted) return;
    await checkCanStream(db);
    if (await startStreaming(db, SLOT_PATIENCE_MS)) this.failures = 0;
  }

  private readonly report = (error: unknown): void => this.options.observer?.error?.(error);
}
