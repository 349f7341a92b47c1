/** Converts between the client's values and the protocol's: case, and bytes in base64. */

export type Fields = Record<string, unknown>;

export const camel = (key: string) => key.replace(/_(.)/g, (_, next) => next.toUpperCase());
const snake = (key: string) => key.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);

export function isFields(value: unknown): value is Fields {
  const isList = Array.isArray(value) || value instanceof Uint8Array;
  return typeof value === "object" && value !== null && !isList;
}

/** The values under the keys in `maps` stay as they are. */
export function toWire(value: unknown, maps: ReadonlySet<string>): unknown {
  if (Array.isArray(value)) return value.map((each) => toWire(each, maps));
  if (!isFields(value)) return Number.isNaN(value) ? "NaN" : value; // JSON would drop it as null
  const converted = Object.entries(value).map(([name, each]) => {
    const key = snake(name);
    if (each instanceof Uint8Array) return [`${key}_b64`, Buffer.from(each).toString("base64")];
    return [key, maps.has(key) ? each : toWire(each, maps)];
  });
  return Object.fromEntries(converted);
}

export function fromWire(value: unknown, maps: ReadonlySet<string>): unknown {
  if (Array.isArray(value)) return value.map((each) => fromWire(each, maps));
  if (!isFields(value)) return value;
  const converted = Object.entries(value).map(([key, each]) =>
    key.endsWith("_b64")
      ? [camel(key.replace(/b64$/, "bytes")), Buffer.from(each as string, "base64")]
      : [camel(key), maps.has(key) ? each : fromWire(each, maps)],
  );
  const isCommandResult = "stdout_dropped" in value;
  if (isCommandResult) converted.push(["ok", value.status === 0], ["text", value.stdout]);
  return Object.fromEntries(converted);
}
