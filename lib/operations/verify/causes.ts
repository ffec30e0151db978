import { failed, type Outcome } from './hop.js';

type Mends = readonly (readonly [RegExp, string])[];

const mendFor = (mends: Mends, error: string) => mends.find(([pattern]) => pattern.test(error))?.[1];

const DENIED = /AccessDenied|not authorized/i;

/** Errors that waiting does not cure. */
const BROKER: Mends = [
  [
    /KMS(?!.?Throttl)|kms:/i,
    "enable the queue's key, and allow the relay's role kms:Decrypt and kms:GenerateDataKey on it",
  ],
  [
    DENIED,
    "deploy again to restore the relay's permission to send, and look for a Deny in the destination's policy or an SCP",
  ],
  [
    /QueueDoesNotExist|NonExistentQueue|ResourceNotFound/,
    'create the queue or bus again, or subscribe to one that exists',
  ],
];

export const isLasting = (error: string) => mendFor(BROKER, error) !== undefined;

export const brokerFailure = (error: string): Outcome =>
  failed(
    `The relay cannot send: ${error}`,
    mendFor(BROKER, error) ??
      "read the relay function's log. In a VPC it needs an endpoint for the service, or NAT. It resumes by itself",
  );

const INVOKING: Mends = [
  [/Inbox\.(aurora|dynamoDb)\(\)/, 'make the handler and its inbox of one kind, and deploy again'],
  [/^OutboxError/, "read the function's log, and deploy again to restore its environment"],
  [DENIED, 'use AWS credentials that allow lambda:InvokeFunction on it'],
  [/ResourceNotFound/, 'deploy the stack that holds the function again'],
  [/TooManyRequests/, "raise the function's reserved concurrency, or the account's quota"],
];

export const invokeFailure = (error: string): Outcome =>
  failed(`Its function could not be asked: ${error}`, mendFor(INVOKING, error) ?? "read the function's log");

const INBOX: Mends = [
  [
    DENIED,
    "deploy again to restore the function's permissions, and look for a Deny in an SCP or a permissions boundary",
  ],
  [/permission denied|may not use the inbox/, 'outbox doctor --fix, or outbox grant ROLE consumer NAME'],
  [/ResourceNotFound/, 'restore the inbox table from its backup: an empty one would let events apply twice'],
];

export const inboxFailure = (error: string): Outcome =>
  failed(
    `The consumer cannot use its inbox: ${error}`,
    mendFor(INBOX, error) ?? "check that the function's network reaches its inbox, and run outbox doctor",
  );

export const NO_RELAY = {
  scheduled: failed(
    'No relay has reached the database since the commit.',
    "check that the relay's schedule is enabled and its function is not throttled, then read its log. Without CDK, start outbox relay",
  ),
  onDemand: failed(
    'The on-demand relay has not reached the database since the commit.',
    'check that these credentials allow lambda:InvokeFunction on the relay and that it is not throttled, then read its log',
  ),
};
