import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { describeError, OutboxError } from '../../errors.js';
import type { StackSource } from './assembly.js';
import { resolveDynamicReferences } from './dynamic-references.js';
import type { Resource, ResourceRequest, ResourceType, ResourceTypes } from './resource.js';
import { listOf, type Properties, type ResourceDefinition } from './template.js';

export const CUSTOM_RESOURCE = 'AWS::CloudFormation::CustomResource';

// These only give meaning to certain resources, which are judged one by one.
const HARMLESS_TRANSFORM = /^AWS::(Serverless|SecretsManager)-/;

interface Place {
  readonly stack: { readonly id: string; readonly name: string };
  readonly logicalId: string;
  readonly path: string;
  readonly assets: ReadonlyMap<string, string>;
}

export const typeKey = (type: string) => (type.startsWith('Custom::') ? CUSTOM_RESOURCE : type);

/** Creates, updates, replaces and removes single resources by CloudFormation's rules. */
export class Provisioner {
  /** Resources that left their stack and still exist. */
  readonly retained: Resource[] = [];
  private readonly takenNames = new Set<string>();

  constructor(
    private readonly types: ResourceTypes,
    private readonly readSecret: (id: string) => string,
  ) {}

  /** Names everything that the runner cannot provide, before anything is started. */
  refuseUnsupported(stacks: readonly StackSource[]): void {
    const refused = stacks.flatMap(({ name, template, paths }) => [
      ...listOf(template.Transform)
        .filter((transform) => !HARMLESS_TRANSFORM.test(transform))
        .map((transform) => `the transform ${transform} (${name})`),
      ...Object.entries(template.Resources ?? {}).flatMap(([id, { Type, Properties = {} }]) => {
        const type = this.types[Type] ?? this.types[typeKey(Type)];
        const used = listOf(type?.unsupported).filter((property) => property in Properties);
        const parts = type
          ? [...used, ...listOf(type.refuses?.(Properties))].map((part) => `${part} of ${Type}`)
          : [Type];
        return parts.map((part) => `${part} (${paths.get(id) ?? id})`);
      }),
    ]);
    if (refused.length === 0) return;
    throw new OutboxError(
      `The local runner does not support:\n  ${refused.join('\n  ')}\nTo run the rest, name those constructs or types in the option omit.`,
    );
  }

  async provide(
    { stack, logicalId, path, assets }: Place,
    definition: ResourceDefinition,
    properties: Properties,
    old?: Resource,
  ): Promise<{ resource: Resource; replaces: boolean }> {
    if (old && old.definition.Type !== definition.Type) throw new OutboxError("A resource's type cannot be changed.");
    const type = (this.types[definition.Type] ?? this.types[CUSTOM_RESOURCE]) as ResourceType;
    const changed = (key?: string) =>
      key !== undefined && !isDeepStrictEqual(old?.request.properties[key], properties[key]);
    const kept = [type.namedBy, ...(type.replacedBy ?? [])].some(changed) ? undefined : old;
    const generatedName = `${stack.name.slice(0, 20)}-${logicalId.slice(0, 28)}-${randomBytes(6).toString('hex')}`;
    const request: ResourceRequest = {
      type: definition.Type,
      logicalId,
      path,
      stackId: stack.id,
      name: kept?.request.name ?? (type.namedBy && properties[type.namedBy]) ?? generatedName,
      properties,
      asset: (key) => assets.get(key),
    };
    // CloudFormation hands a custom resource its secret references unresolved.
    const isCustom = typeKey(definition.Type) === CUSTOM_RESOURCE;
    const resolved = () =>
      isCustom ? request : { ...request, properties: resolveDynamicReferences(properties, this.readSecret) };

    let provisioned = kept?.provisioned;
    if (!provisioned) {
      if (this.takenNames.has(nameKey(request))) throw new OutboxError(`${request.name} already exists.`);
      provisioned = await type.create(resolved());
      this.takenNames.add(nameKey(request));
    } else if (!isDeepStrictEqual(kept?.request.properties, properties)) {
      // If this fails, the rollback must see a difference, and so send the old properties again.
      Object.assign(kept as Resource, { request });
      if (provisioned.update) provisioned = (await provisioned.update(resolved())) ?? provisioned;
      else {
        await provisioned.remove?.();
        provisioned = await type.create(resolved());
      }
    }
    const replaces = !kept || (isCustom && provisioned.ref !== kept.provisioned.ref);
    return { resource: { path, definition, request, provisioned }, replaces };
  }

  async remove(resource: Resource, policy = 'Delete'): Promise<void> {
    if (policy.startsWith('Retain')) return void this.retained.push(resource);
    try {
      await resource.provisioned.remove?.();
    } catch (cause) {
      throw new OutboxError(`${resource.path} failed to delete: ${describeError(cause)}`, { cause });
    }
    this.takenNames.delete(nameKey(resource.request));
  }
}

const nameKey = ({ type, name }: ResourceRequest) => `${type} ${name}`;
