/** The batches that queues have handed to functions, and that have yet to be answered. */
export class Batches {
  private holds = 0;
  private readonly underWay = new Set<Promise<void>>();

  get held(): boolean {
    return this.holds > 0;
  }

  track(batch: Promise<void>): Promise<void> {
    this.underWay.add(batch);
    return batch.finally(() => this.underWay.delete(batch));
  }

  /** Runs `work` while no function has a batch. */
  async holdDuring(work: () => Promise<void>): Promise<void> {
    this.holds++;
    try {
      do await Promise.all(this.underWay);
      while (this.underWay.size > 0);
      await work();
    } finally {
      this.holds--;
    }
  }
}
