/** The batches that queues have handed to functions, and that have yet to be answered. */
export class Deliveries {
  private holds = 0;
  private readonly underWay = new Set<Promise<void>>();

  get held(): boolean {
    return this.holds > 0;
  }

  track(delivery: Promise<void>): Promise<void> {
    this.underWay.add(delivery);
    return delivery.finally(() => this.underWay.delete(delivery));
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
