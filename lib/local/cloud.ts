import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loopbackCertificate } from './aurora/certificate.js';
import type { Cluster } from './aurora/cluster.js';
import { LOCAL_REGION } from './aws/account.js';
import type { LocalAws } from './aws/local-aws.js';
import { AwsError, type Call, type Permission } from './aws/service.js';
import type { Resource } from './cloudformation/resource.js';
import { Responses } from './cloudformation/responses.js';
import type { Properties } from './cloudformation/template.js';
import type { Alarm } from './cloudwatch/alarm.js';
import { CloudWatch, MINUTE_MS, nextMinute } from './cloudwatch/cloudwatch.js';
import { alarmArn } from './cloudwatch/service.js';
import { Iam } from './iam/iam.js';
import { Network } from './iam/network.js';
import { scratchFolder } from './janitor.js';
import { Batches } from './lambda/batches.js';
import type { FunctionHost } from './lambda/function.js';
import { Functions } from './lambda/service.js';
import { Schedules } from './schedules.js';

// Of a longer jump, only the end is gone through minute by minute.
const LONGEST_WALK_MS = 6 * 60 * MINUTE_MS;

export interface Notification {
  readonly topicArn: string;
  readonly alarmName: string;
  readonly state: string;
}

/** The account that the templates are deployed to: everything that resources share. */
export class Cloud implements FunctionHost {
  readonly home = scratchFolder('local');
  readonly certificate = loopbackCertificate();
  readonly certificateFile = join(this.home.path, 'ca.pem');
  readonly responses = new Responses(this.certificate);
  readonly iam = new Iam();
  readonly functions = new Functions();
  readonly batches = new Batches();
  /** By ARN. */
  readonly clusters = new Map<string, { readonly server: Cluster; securityGroups: string[] }>();
  /** How to rotate each secret that has a rotation, by ARN. */
  readonly rotations = new Map<string, () => Promise<void>>();
  readonly notifications: Notification[] = [];
  readonly problems = new Set<string>();
  readonly network: Network;
  readonly cloudWatch: CloudWatch;
  readonly schedules: Schedules;

  constructor(
    readonly aws: LocalAws,
    resources: () => readonly Resource[],
    readonly log: (path: string, line: string) => void,
  ) {
    writeFileSync(this.certificateFile, this.certificate.cert);
    this.network = new Network(resources);
    this.cloudWatch = new CloudWatch(aws, (alarm, topicArn) => this.notify(alarm, topicArn));
    this.schedules = new Schedules(aws.clock);
    aws.authorize((permission, call) => this.authorize(permission, call));
  }

  get clientConfig() {
    return {
      endpoint: this.aws.endpoint,
      region: LOCAL_REGION,
      credentials: { accessKeyId: 'local', secretAccessKey: 'local' },
    };
  }

  get clockOffsetMs(): number {
    return Math.max(0, this.aws.clock.now() - Date.now());
  }

  report(problem: string): void {
    this.problems.add(problem);
  }

  unreachablePorts(vpcConfig: Properties | undefined): Record<number, string> {
    const obstacles = [...this.clusters.values()].flatMap(({ server, securityGroups }) => {
      const obstacle = this.network.obstacleToCluster(vpcConfig, securityGroups, server.postgres.port);
      return obstacle ? [[server.postgres.port, obstacle]] : [];
    });
    return Object.fromEntries(obstacles);
  }

  /** Moves the stand-ins, the functions and the databases forward together. */
  advanceTo(time: number): Promise<void> {
    // A batch that was under way would outlast its visibility timeout, and be delivered again.
    return this.schedules.holdDuring(() => this.batches.holdDuring(() => this.moveClocks(time)));
  }

  async followReplicationGrants(): Promise<void> {
    for (const { server } of this.clusters.values()) await server.followReplicationGrants();
  }

  async stop(): Promise<void> {
    this.schedules.stop();
    this.cloudWatch.stop();
    this.responses.stop();
    await Promise.all([...this.functions.values()].map((lambda) => lambda.remove()));
    await this.aws.stop();
    await Promise.all([...this.clusters.values()].map(({ server }) => server.postgres.stop()));
    this.home.remove();
  }

  private async moveClocks(time: number): Promise<void> {
    const { clock } = this.aws;
    const offsetMs = this.clockOffsetMs + Math.max(0, time - clock.now());
    await Promise.all([...this.clusters.values()].map(({ server }) => server.setClockOffset(offsetMs)));
    for (let left = offsetMs - this.clockOffsetMs; left > 0; ) {
      const step = Math.max(left - LONGEST_WALK_MS, Math.min(left, nextMinute(clock.now()) - clock.now()));
      clock.advance(step);
      left -= step;
    }
    for (const lambda of this.functions.values()) lambda.followClock();
  }

  private authorize(permission: Permission, { accessKeyId, service }: Call): boolean {
    const session = this.iam.sessions.get(accessKeyId);
    if (!session) return true;
    const obstacle = session.obstacleTo(service);
    const refusal = obstacle
      ? `A function with the role ${session.role} would time out: ${obstacle}`
      : this.iam.refusal(session.role, permission);
    if (!refusal) return true;
    if (!refusal.endsWith('explicit deny')) this.report(refusal);
    throw new AwsError(
      obstacle ? 'UnreachableFromVpc' : service === 'sqs' ? 'AccessDenied' : 'AccessDeniedException',
      refusal,
      403,
    );
  }

  private notify({ name, state }: Alarm, topicArn: string): void {
    // A topic's default policy lets CloudWatch publish. Any policy of its own replaces that one.
    const guarded = this.iam.policiesOn(topicArn).length > 0 || this.iam.traits.get(topicArn)?.key;
    const refusal =
      guarded &&
      this.iam.refusal('cloudwatch.amazonaws.com', { action: 'sns:Publish', resource: topicArn }, alarmArn(name));
    if (refusal) this.report(`The alarm ${name} would reach nobody. ${refusal}`);
    else this.notifications.push({ topicArn, alarmName: name, state });
  }
}
