import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import type pg from 'pg';
import { describeError, OutboxError } from '../errors.js';
import { answerWithin } from '../waiting.js';
import { regionOfArn } from './target.js';

export type SecretStage = 'AWSCURRENT' | 'AWSPENDING';

/** The user and password in a secret. A module of its own, so that it loads late and bundles only one command. */
export async function readSecret(secretArn: string, stage: SecretStage): Promise<pg.ClientConfig> {
  const client = new SecretsManagerClient({
    region: regionOfArn(secretArn),
    requestHandler: answerWithin(5000, 3000),
  });
  const { SecretString = '' } = await client
    .send(new GetSecretValueCommand({ SecretId: secretArn, VersionStage: stage }))
    .catch((cause: Error) => {
      const hint = cause.name === 'TimeoutError' ? ' In a VPC this needs a Secrets Manager endpoint or NAT.' : '';
      throw new OutboxError(`Could not read the secret ${secretArn} (${describeError(cause)}).${hint}`, { cause });
    })
    .finally(() => client.destroy());
  try {
    const { username, password } = JSON.parse(SecretString);
    if (typeof username === 'string' && typeof password === 'string') return { user: username, password };
  } catch {
    // The parser's message would quote the secret.
  }
  throw new OutboxError(`The secret ${secretArn} must be a JSON object with a username and a password.`);
}
