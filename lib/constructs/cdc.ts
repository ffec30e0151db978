import { CfnDeletionPolicy, Reference, RemovalPolicy, Size, Stack, Tokenization } from 'aws-cdk-lib';
import { CfnDBCluster, CfnDBClusterParameterGroup, type IDatabaseCluster } from 'aws-cdk-lib/aws-rds';
import type { Construct } from 'constructs';
import { DEFAULT_WAL_CAP_MIB, SMALLEST_WAL_CAP_MIB } from '../operations/cdc/signals.js';
import type { Provisioner } from './database/provisioner.js';
import type { DatabaseRole } from './database/role.js';
import type { OutboxProps } from './outbox-props.js';
import { refuse } from './refuse.js';

const LOGICAL_REPLICATION = 'rds.logical_replication';

/** The slot's WAL cap in MiB, or undefined without CDC. */
export function walCapOf(outbox: Construct, { cdc, onDemand, database }: OutboxProps): number | undefined {
  if (!cdc) return undefined;
  if (onDemand) refuse(outbox, 'Choose cdc or onDemand: logical replication keeps a cluster from pausing.');
  if (database?.driver === 'data-api') refuse(outbox, "cdc needs a direct connection. Set database.driver to 'pg'.");
  const cap = (cdc === true ? undefined : cdc.walCap) ?? Size.mebibytes(DEFAULT_WAL_CAP_MIB);
  const mebibytes = cap.isUnresolved() ? 0 : Math.floor(cap.toBytes() / 2 ** 20);
  if (mebibytes < SMALLEST_WAL_CAP_MIB) {
    refuse(outbox, `cdc.walCap must be at least ${SMALLEST_WAL_CAP_MIB} MiB, and known at synthesis.`);
  }
  return mebibytes;
}

/** Turns CDC on. Its resource is deleted whatever the removal policy, since a slot left behind would keep WAL. */
export function addCdc(scope: Construct, provisioner: Provisioner, relayRole: DatabaseRole, walCapMib: number): void {
  const setsParameters = setParameters(provisioner.database.cluster, walCapMib);
  const settings = { relayRole: relayRole.roleName, walCapBytes: walCapMib * 2 ** 20, setsParameters };
  provisioner.provision(scope, 'Cdc', 'Custom::OutboxCdc', settings).node.addDependency(relayRole);
}

/** Returns false if the cluster or its parameter group is not defined in this app. */
function setParameters(cluster: IDatabaseCluster, walCapMib: number): boolean {
  const resource = cluster.node.defaultChild;
  if (!CfnDBCluster.isCfnDBCluster(resource)) return false;
  const group = parameterGroupOf(cluster, resource);
  if (!group) return false;
  const own: Record<string, string> = Stack.of(group).resolve(group.parameters) ?? {};
  // The cap holds for every slot, so a cluster that may have others keeps its own choice.
  if (String(own[LOGICAL_REPLICATION]) === '1') return true;
  group.addPropertyOverride(`Parameters.${LOGICAL_REPLICATION.replace('.', '\\.')}`, '1');
  if (!own.max_slot_wal_keep_size) group.addPropertyOverride('Parameters.max_slot_wal_keep_size', String(walCapMib));
  return true;
}

function parameterGroupOf(cluster: Construct, resource: CfnDBCluster): CfnDBClusterParameterGroup | undefined {
  const name = resource.dbClusterParameterGroupName ?? '';
  const token = Tokenization.reverse(name, { failConcat: false });
  if (Reference.isReference(token) && CfnDBClusterParameterGroup.isCfnDBClusterParameterGroup(token.target)) {
    return token.target;
  }
  const family = /^default\.(aurora-postgresql\d+)$/.exec(name)?.[1];
  if (!family) return undefined;
  const description = 'Logical replication for aurora-outbox';
  const group = new CfnDBClusterParameterGroup(cluster, 'OutboxParameters', { family, description, parameters: {} });
  // A group cannot be deleted while a cluster has it.
  if (resource.cfnOptions.deletionPolicy === CfnDeletionPolicy.RETAIN) group.applyRemovalPolicy(RemovalPolicy.RETAIN);
  resource.dbClusterParameterGroupName = group.ref;
  return group;
}
