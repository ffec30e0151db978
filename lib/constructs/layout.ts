import { Names, Stack } from 'aws-cdk-lib';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import { Construct, type IConstruct } from 'constructs';
import { checkSubscriptionName } from '../subscription-name.js';
import { definedFunction } from './functions.js';
import { isElsewhere, owningStack } from './placement.js';
import { refuse } from './refuse.js';
import { givenDestination } from './subscription/destination.js';
import type { SubscriptionProps } from './subscription/props.js';

// Each one adds an inline policy to the relay's role and to the provisioner's, and IAM allows a role 10,240 characters.
const MAX_SUBSCRIPTIONS = 25;

// An inbox's settings are environment variables, so a function has room for one, whichever outbox it comes from.
const subscribedFunctions = new WeakMap<IFunction, { readonly name: string; readonly hasInbox: boolean }>();
const producersOutboxes = new WeakMap<IFunction, Construct>();

/** Decides which stack each subscription goes in, so that references between stacks run one way. */
export class Layout {
  private readonly stack: Stack;
  private readonly upstream: Set<Stack | undefined>;
  private readonly names = new Set<string>();
  private readonly producers: IConstruct[] = [];
  private readonly registrations: IConstruct[] = [];

  /** @param uses the user's resources that the outbox refers to */
  constructor(
    private readonly outbox: Construct,
    uses: readonly (IConstruct | undefined)[],
  ) {
    this.stack = Stack.of(outbox);
    this.upstream = new Set(uses.map(owningStack).filter((stack) => stack && stack !== this.stack));
  }

  /** A subscription lies beside its target, unless the outbox needs the target's stack deployed first. */
  place(name: string, props: SubscriptionProps): { scope: Construct; id: string } {
    const { handler, inbox } = props;
    this.claimName(name);
    const defined = handler && definedFunction(handler);
    if (defined) this.claimFunction(defined, name, inbox !== undefined);
    if (defined && inbox) this.checkDependent(defined);

    const target = handler ?? givenDestination(props);
    const stack = target && !isElsewhere(this.outbox, target) ? Stack.of(target) : this.stack;
    const [parent, id] =
      stack === this.stack || this.upstream.has(stack)
        ? [this.outbox, 'Subscriptions']
        : [stack, Names.uniqueId(this.outbox)];
    return { scope: parent.node.tryFindChild(id) ?? new Construct(parent, id), id: name };
  }

  /** Refuses a function that cannot be given references to the outbox. */
  checkDependent(handler: IFunction): void {
    if (isElsewhere(this.outbox, handler)) {
      refuse(handler, `This function is in another account or region than ${this.outbox.node.path}. Move it there.`);
    }
    const stack = Stack.of(handler);
    if (this.upstream.has(stack)) {
      refuse(
        handler,
        `This function needs the outbox, and the outbox needs ${stack.node.path}, so neither stack could deploy first. Create the Outbox in ${stack.node.path}, or move the function out of it.`,
      );
    }
  }

  /** `connect()` reaches one database, so a second outbox would silently take the first one's events. */
  claimProducer(producer: IFunction): void {
    const earlier = producersOutboxes.get(producer) ?? this.outbox;
    if (earlier !== this.outbox) {
      refuse(
        producer,
        `This function already produces for ${earlier.node.path}, and connect() reaches one database. For a second outbox, call its grantProduce(), and give the function its producerRole.target in a variable of your own.`,
      );
    }
    producersOutboxes.set(producer, this.outbox);
  }

  /** A producer deploys after the subscriptions in its stack, which would otherwise miss its first events. */
  sequence(added: { producer: IConstruct } | { registration: IConstruct }): void {
    if ('producer' in added) this.producers.push(added.producer);
    else this.registrations.push(added.registration);
    for (const producer of this.producers) {
      producer.node.addDependency(...this.registrations.filter((each) => Stack.of(each) === Stack.of(producer)));
    }
  }

  private claimName(name: string): void {
    checkSubscriptionName(name);
    if (this.names.has(name)) refuse(this.outbox, `There is already a subscription named ${name}.`);
    if (this.names.size === MAX_SUBSCRIPTIONS) {
      refuse(this.outbox, `An outbox takes ${MAX_SUBSCRIPTIONS} subscriptions. Fan out to more through an event bus.`);
    }
    this.names.add(name);
  }

  private claimFunction(handler: IFunction, name: string, hasInbox: boolean): void {
    const earlier = subscribedFunctions.get(handler);
    if (earlier && (earlier.hasInbox || hasInbox)) {
      refuse(
        handler,
        `A function with an inbox serves one subscription, not ${earlier.name} and ${name}. Give each its own.`,
      );
    }
    subscribedFunctions.set(handler, { name, hasInbox });
  }
}
