import { createHash, createHmac, pbkdf2Sync, randomBytes } from 'node:crypto';
import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { escapeIdentifier } from 'pg';
import { OutboxError } from '../errors.js';
import { answerWithin } from '../waiting.js';

export interface Login {
  readonly username: string;
  readonly password: string;
}

export const secretsManager = new SecretsManagerClient({
  requestHandler: answerWithin(10_000),
});

/** The current version of a secret, or the one named. */
export async function readLogin(SecretId: string, VersionId?: string): Promise<Login> {
  const { SecretString = '' } = await secretsManager.send(new GetSecretValueCommand({ SecretId, VersionId }));
  try {
    return JSON.parse(SecretString) as Login;
  } catch {
    // The parser's message would quote the secret.
    throw new OutboxError(`The secret ${SecretId} no longer holds JSON. Restore its previous version.`);
  }
}

const SCRAM_ITERATIONS = 4096;

/** The statement holds a SCRAM verifier (RFC 5802), so that the password itself reaches no server log. */
export function setPassword({ username, password }: Login): string {
  const salt = randomBytes(16);
  const salted = pbkdf2Sync(password.normalize('NFKC'), salt, SCRAM_ITERATIONS, 32, 'sha256');
  const key = (name: string) => createHmac('sha256', salted).update(name).digest();
  const storedKey = createHash('sha256').update(key('Client Key')).digest('base64');
  const verifier = `SCRAM-SHA-256$${SCRAM_ITERATIONS}:${salt.toString('base64')}$${storedKey}:${key('Server Key').toString('base64')}`;
  return `ALTER ROLE ${escapeIdentifier(username)} LOGIN PASSWORD '${verifier}'`;
}
