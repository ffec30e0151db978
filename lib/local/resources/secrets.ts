import { randomInt } from 'node:crypto';
import { OutboxError } from '../../errors.js';
import { localArn } from '../aws/account.js';
import { CURRENT } from '../aws/secrets/secrets.js';
import type { Cloud } from '../cloud.js';
import { found } from '../cloudformation/intrinsics.js';
import { isOmitted, omittedType } from '../cloudformation/omit.js';
import type { ResourceTypes } from '../cloudformation/resource.js';
import type { Properties } from '../cloudformation/template.js';
import { policyType } from './iam.js';

const PRINTABLE = Array.from({ length: 94 }, (_, index) => String.fromCharCode(33 + index));
const ROTATION_STEPS = ['createSecret', 'setSecret', 'testSecret', 'finishSecret'];

/** With punctuation unless the template excludes it, so that code which forgets to quote a password fails here. */
export function randomPassword({
  PasswordLength = 32,
  ExcludePunctuation,
  ExcludeCharacters = '',
}: Properties = {}): string {
  const allowed = PRINTABLE.filter(
    (one) => !ExcludeCharacters.includes(one) && (!ExcludePunctuation || /[a-z\d]/i.test(one)),
  );
  return Array.from({ length: PasswordLength }, () => allowed[randomInt(allowed.length)]).join('');
}

function content({ SecretString, GenerateSecretString: generate }: Properties): string | object | undefined {
  if (!generate) return SecretString;
  const password = randomPassword(generate);
  return generate.GenerateStringKey
    ? { ...JSON.parse(generate.SecretStringTemplate), [generate.GenerateStringKey]: password }
    : password;
}

export function secretTypes(cloud: Cloud): ResourceTypes {
  const { iam } = cloud;
  const { secrets } = cloud.aws;

  async function rotate(secretArn: string, functionArn: string): Promise<void> {
    const secret = secrets.get(secretArn);
    const ClientRequestToken = secret.beginRotation();
    for (const Step of ROTATION_STEPS) {
      const { error } = await cloud.functions
        .named(functionArn)
        .invoke({ Step, SecretId: secretArn, ClientRequestToken });
      if (error) throw new OutboxError(`The rotation of ${secret.name} failed at ${Step}: ${error.errorMessage}`);
    }
    if (secret.stages.get(CURRENT) !== ClientRequestToken)
      throw new OutboxError(`The rotation of ${secret.name} did not make its new version current.`);
  }

  return {
    'AWS::SecretsManager::Secret': {
      namedBy: 'Name',
      create({ name, properties }) {
        const secret = secrets.create(name, content(properties));
        const describe = ({ Tags, KmsKeyId }: Properties) =>
          iam.traits.set(secret.arn, { tags: Tags, key: iam.customerKey(KmsKeyId) });
        const recipe = (given: Properties) => JSON.stringify([given.SecretString, given.GenerateSecretString]);
        let lastRecipe = recipe(properties);
        describe(properties);
        return {
          ref: secret.arn,
          attributes: { Id: secret.arn },
          update({ properties: changed }) {
            describe(changed);
            if (recipe(changed) !== lastRecipe) secret.put(content(changed) ?? '');
            lastRecipe = recipe(changed);
          },
          remove: () => secrets.delete(secret.arn),
        };
      },
    },
    'AWS::SecretsManager::SecretTargetAttachment': {
      create({ properties: { SecretId, TargetId } }) {
        const secret = secrets.get(SecretId);
        const { server } = found(
          cloud.clusters.get(localArn('rds', `cluster:${TargetId}`)),
          `The cluster ${TargetId} does not exist.`,
        );
        const dbname = decodeURIComponent(new URL(server.url).pathname.slice(1));
        const address = {
          engine: 'postgres',
          host: 'localhost',
          port: server.postgres.port,
          dbname,
          dbClusterIdentifier: TargetId,
        };
        secret.put({ ...JSON.parse(secret.value), ...address });
        return { ref: secret.arn };
      },
    },
    'AWS::SecretsManager::ResourcePolicy': policyType(cloud, ({ SecretId, ResourcePolicy }) => [
      [secrets.get(SecretId).arn],
      ResourcePolicy,
    ]),
    // What a cluster's addRotationSingleUser() makes. AWS's own rotation functions are not here, so they rotate nothing.
    'AWS::Serverless::Application': {
      ...omittedType,
      refuses: ({ Parameters }) =>
        /secretsmanager\./.test(JSON.stringify(Parameters?.endpoint)) ? undefined : 'Location',
    },
    'AWS::SecretsManager::RotationSchedule': {
      async create({ properties: { SecretId, RotationLambdaARN, RotateImmediatelyOnUpdate = true } }) {
        const secret = secrets.get(SecretId);
        if (!RotationLambdaARN || isOmitted(RotationLambdaARN)) return { ref: secret.arn };
        const permission = { action: 'lambda:InvokeFunction', resource: RotationLambdaARN };
        const refusal = iam.refusal('secretsmanager.amazonaws.com', permission, secret.arn);
        if (refusal) throw new OutboxError(refusal);
        secret.rotationEnabled = true;
        cloud.rotations.set(secret.arn, () => rotate(secret.arn, RotationLambdaARN));
        if (RotateImmediatelyOnUpdate) await rotate(secret.arn, RotationLambdaARN);
        return { ref: secret.arn, remove: () => cloud.rotations.delete(secret.arn) };
      },
    },
  };
}
