import { queryOne } from '../database/query-one.js';
import { activate } from '../transitions/activate.js';
import { type Feeding, feedReplays } from '../transitions/feed-replays.js';
import { pause } from '../waiting.js';
import { AlarmClock } from './alarm-clock.js';
import { backoffMs } from './backoff.js';
import { Leases } from './leases.js';
import { openDestination } from './open-destination.js';
import type { RelayOptions } from './options.js';
import { PollPace } from './poll-pace.js';
import { Scaling } from './scaling.js';
import { SideJobs } from './side-jobs.js';

// The longest that an accepted event waits to be recorded, which bounds what a crash sends twice.
const RECORD_WITHIN_MS = 100;
const LONGEST_DATABASE_BACKOFF_MS = 3000;

/** Sends pending events to their destinations until it is told to stop or is no longer needed. It outlasts failures. */
export async function runRelay(options: RelayOptions): Promise<void> {
  await new Relay(options).run();
}

class Relay {
  private readonly clock = new AlarmClock();
  private readonly scaling = new Scaling();
  private readonly pace: PollPace;
  private readonly leases: Leases;
  private readonly starting: SideJobs;
  private readonly replaying: SideJobs;
  private leaving = false;
  private saidLeaving = false;
  private notified = false;
  private relayCount = 1;

  constructor(private readonly options: RelayOptions) {
    this.pace = new PollPace(options.db.listen !== undefined);
    this.leases = new Leases(options, this.clock.wake);
    this.starting = new SideJobs((name, signal) => activate(options.db, name, signal), this.report);
    const feeding: Feeding = {
      open: (settings) => openDestination(settings, options),
      onFed: this.notify,
      onError: this.report,
    };
    this.replaying = new SideJobs((name, signal) => feedReplays(options.db, name, signal, feeding), this.report);
  }

  async run(): Promise<void> {
    const { db, signal } = this.options;
    signal?.addEventListener('abort', this.clock.wake);
    const stopListening = db.listen?.('outbox', this.notify);
    for (let failures = 0; ; ) {
      try {
        if (await this.step()) break;
        failures = 0;
      } catch (error) {
        this.report(error);
        this.leases.doubt();
        // If the database stays away, the leases run out by themselves.
        if (++failures > 1 && this.mustLeave) break;
        await pause(backoffMs(failures, LONGEST_DATABASE_BACKOFF_MS), signal);
      }
    }
    signal?.removeEventListener('abort', this.clock.wake);
    await Promise.all([this.leases.close(), this.starting.stop(), this.replaying.stop(), stopListening?.()]);
  }

  private get mustLeave(): boolean {
    return this.leaving || this.options.signal?.aborted === true;
  }

  private get renewalIsDue(): boolean {
    return this.leases.msUntilRenewal <= 0 || this.mustLeave !== this.saidLeaving;
  }

  /** One turn of the loop. Returns true once the relay has left and holds no lease. */
  private async step(): Promise<boolean> {
    if (this.renewalIsDue) {
      const beat = await this.leases.renew(this.mustLeave);
      this.leaving = this.saidLeaving = beat.leaving;
      this.relayCount = beat.relayCount;
      this.starting.update(beat.leaving ? [] : beat.starting);
      this.replaying.update(beat.leaving ? [] : beat.replaying);
      this.options.observer?.heartbeat?.(
        this.leases.work.map(({ name, sender }) => ({ name, destinationDown: sender.flow.isDown })),
      );
      if (beat.leaving && beat.subscriptions.length === 0) return true;
    }

    if (this.notified) this.pace.hurry();
    this.notified = false;
    if (await this.leases.exchange(this.pace.wantsNotify())) this.pace.hurry();
    else this.pace.relax();

    if (!this.mustLeave) await this.reviewLoad();
    await this.waitForNextExchange();
    return false;
  }

  private async reviewLoad(): Promise<void> {
    const { db, drain, kind, startHelper } = this.options;
    const { work } = this.leases;
    const empty = work.every(({ isEmpty }) => isEmpty);
    // A slot has one reader, so a helper would get no lanes.
    const overloaded =
      !this.leases.isStreaming && work.some(({ isBacklogged, sender }) => isBacklogged && sender.isSaturated);
    // A helper with no lanes is still waiting for its share.
    this.scaling.observe(empty && work.length > 0 ? 'empty' : overloaded ? 'overloaded' : 'coping');

    if (kind === 'helper') {
      this.leaving = this.scaling.helperIsSpare;
      return;
    }
    for (let wanted = this.scaling.helpersWanted(this.relayCount); wanted > 0; wanted--) {
      startHelper?.().catch(this.report);
    }
    if (drain && empty) {
      this.leaving = !(await queryOne<{ remains: boolean }>(db, 'SELECT outbox.work_remains() AS remains')).remains;
    }
  }

  private async waitForNextExchange(): Promise<void> {
    const since = performance.now();
    while (!this.notified && !this.renewalIsDue) {
      if (this.leases.needsExchange) return;
      const recordMs = this.leases.hasProgress ? RECORD_WITHIN_MS : Infinity;
      const waitMs = since + Math.min(this.pace.intervalMs, recordMs) - performance.now();
      if (waitMs <= 0) return;
      await this.clock.sleep(Math.min(waitMs, this.leases.msUntilRenewal));
    }
  }

  private readonly notify = (): void => {
    this.notified = true;
    this.clock.wake();
  };

  private readonly report = (error: unknown): void => this.options.observer?.error?.(error);
}
