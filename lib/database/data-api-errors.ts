import { OutboxError } from '../errors.js';
import { explainMissingSchema } from './errors.js';
import type { DataApiTarget } from './target.js';

const named = (error: unknown, ...names: string[]) => error instanceof Error && names.includes(error.name);

/** The Data API turned the call away without running it, and will take it later. */
export const wasTurnedAway = (error: unknown) => named(error, 'DatabaseResumingException', 'ThrottlingException');

/** The call may have run: no answer came, or the service failed on its own side. */
export function isOutcomeUnknown(error: unknown): boolean {
  if (named(error, 'StatementTimeoutException', 'TimeoutError')) return true;
  if (named(error, 'CredentialsProviderError')) return false;
  const status = (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
  return status === undefined || status < 400 || status >= 500;
}

/** Says what to change, where the service's own message does not. */
export function explainDataApiError(cause: unknown, target: DataApiTarget): unknown {
  const explained = (message: string) => new OutboxError(message, { cause });
  if (!(cause instanceof Error)) return cause;
  if (named(cause, 'HttpEndpointNotEnabledException') || /^HttpEndpoint is not enabled/.test(cause.message)) {
    return explained(
      `The Data API is off for this cluster. Run: aws rds enable-http-endpoint --resource-arn ${target.clusterArn}`,
    );
  }
  switch (cause.name) {
    case 'CredentialsProviderError':
      return explained(
        `No AWS credentials were found for the Data API. Sign in, or set AWS_PROFILE. (${cause.message})`,
      );
    // The SDK gives this name to a broken connection too.
    case 'TimeoutError':
      return explained(`The Data API gave no answer. The statement may or may not have run. (${cause.message})`);
    case 'StatementTimeoutException':
      return explained('The statement timed out: the Data API allows 45 seconds. Connect with pg for longer work.');
    case 'InvalidSecretException':
    case 'SecretsErrorException':
      return explained(`The Data API could not sign in with the secret ${target.secretArn}: ${cause.message}`);
    default:
      return explainMissingSchema(cause);
  }
}
