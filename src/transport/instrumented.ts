/** OpenTelemetry's instrumentations wrap methods, and leave two marks on each wrapper. */

const methodOf = (owner: object, name: string): object => Reflect.get(owner, name) as object;

export const isInstrumented = (owner: object, name: string): boolean => '__wrapped' in methodOf(owner, name);

/** The method as it was before any wrapper of theirs. */
export function uninstrumented<Owner extends object, Name extends keyof Owner & string>(
  owner: Owner,
  name: Name,
): Owner[Name] {
  const method = methodOf(owner, name);
  return (Reflect.get(method, '__original') ?? method) as Owner[Name];
}
