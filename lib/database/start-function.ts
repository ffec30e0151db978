import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { answerWithin } from '../waiting.js';
import { regionOfArn } from './target.js';

const clients = new Map<string, LambdaClient>();

function clientFor(functionArn: string): LambdaClient {
  const client = new LambdaClient({
    region: regionOfArn(functionArn),
    requestHandler: answerWithin(5000, 2000),
  });
  // Lambda takes relay, queue, consumer, relay, ... for a loop, and drops its 17th round. Without the trace header each
  // start begins a new chain, as a schedule's does.
  client.middlewareStack.remove('recursionDetectionMiddleware');
  clients.set(functionArn, client);
  return client;
}

/** Starts one of the outbox's own functions, without waiting for it to run. */
export async function startFunction(functionArn: string, event: object = {}): Promise<void> {
  await (clients.get(functionArn) ?? clientFor(functionArn)).send(
    new InvokeCommand({ FunctionName: functionArn, InvocationType: 'Event', Payload: JSON.stringify(event) }),
  );
}
