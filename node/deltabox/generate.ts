/** Writes src/generated.ts from `deltabox serve --schema`: the types, and a method for each call. */

import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { camel } from "./src/wire.ts";

interface Schema {
  $ref?: string;
  $defs?: Record<string, Schema>;
  anyOf?: Schema[];
  enum?: unknown[];
  type?: string | string[];
  items?: Schema;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | false;
  required?: string[];
  description?: string;
  "x-sdk"?: { class: string | null; name: string | null; positional: string[] };
}

/** These do more than one request, or wrap its result. The files beside the output have them. */
const WRITTEN_BY_HAND = /^(session\.(create|list|fork)|review\..*|files\.read)$/;
const SDK_NAMES: Record<string, string> = { "log.diff": "diff", "files.upload": "upload" };

function readSchema(): Schema {
  const checkout = join(import.meta.dirname, "../..");
  const venv = join(checkout, ".venv/bin/python");
  // The schema needs none of the Python dependencies, so a bare checkout can print it.
  const PYTHONPATH = ["", "fs", "isolation"].map((each) => join(checkout, each)).join(":");
  const python = process.env.PYTHON ?? (existsSync(venv) ? venv : "python3");
  const options = { env: { ...process.env, PYTHONPATH }, cwd: checkout, maxBuffer: 1 << 26 };
  return JSON.parse(`${execFileSync(python, ["-m", "deltabox", "serve", "--schema"], options)}`);
}

const entries = (schema?: Schema) => Object.entries(schema?.properties ?? {});
const comment = (text?: string) => (text ? `/** ${text.replaceAll("*/", "*\\/")} */\n` : "");
const typeName = (name: string) => camel(`_${name.replaceAll(".", "_")}`);
/** The keys whose values are maps, such as `env`. Their own keys keep their case. */
const maps = new Set<string>();

function typeOf(schema: Schema, key = ""): string {
  if (schema.$ref) return schema.$ref.replace("#/$defs/", "");
  if (schema.anyOf) return schema.anyOf.map((each) => typeOf(each, key)).join(" | ");
  if (schema.enum) return schema.enum.map((each) => JSON.stringify(each)).join(" | ");
  if (schema.items) return `readonly (${typeOf(schema.items, key)})[]`;
  if (schema.properties) return `{\n${fields(schema)}}`;
  if (schema.additionalProperties) {
    maps.add(key);
    return `Record<string, ${typeOf(schema.additionalProperties)} | undefined>`;
  }
  return [schema.type ?? "unknown"].flat().join(" | ").replace("integer", "number");
}

function fields(schema: Schema): string {
  const lines = entries(schema).map(([key, each]) => {
    if (key.endsWith("_b64")) {
      const help = comment("The exact bytes, if they are not UTF-8.");
      return `${help}${camel(key.replace(/b64$/, "bytes"))}?: Buffer;\n`;
    }
    const mark = schema.required?.includes(key) ? "" : "?";
    return `${comment(each.description)}${camel(key)}${mark}: ${typeOf(each, key)};\n`;
  });
  return lines.join("");
}

interface Parameter {
  name: string;
  type: string;
  required: boolean;
  help: string;
}

function parameters(params: Schema, inSession: boolean): Parameter[] {
  const hidden = (key: string) => key === "project" || (key === "session" && inSession);
  return entries(params)
    .filter(([key]) => !hidden(key) && !key.endsWith("_b64"))
    .map(([key, each]) => {
      if (key === "stream") {
        const help = comment("Gets all output, as it comes.");
        return { name: "onOutput", type: "OnOutput", required: false, help };
      }
      const type = typeOf(each, key) + (params.properties?.[`${key}_b64`] ? " | Uint8Array" : "");
      return {
        name: camel(key),
        type,
        required: !("default" in each),
        help: comment(each.description),
      };
    });
}

/** As in Python, the leading parameters go by position. Those that are optional may go by name. */
function method(rpc: string, name: string, schema: Schema, given: Parameter[]): string {
  const order = (schema["x-sdk"]?.positional ?? []).map(camel);
  const leading = order.flatMap((key) => given.filter((each) => each.name === key));
  const needed = given.some((each) => each.required && !leading.includes(each));
  const result = typeOf(schema.properties?.result ?? {}).replace(/^null$/, "void");
  let text = "";
  for (let count = leading.filter((each) => each.required).length; count <= leading.length; ) {
    const first = leading.slice(0, count++);
    const omitted = first.map((each) => `"${each.name}"`).join(" | ") || "never";
    const list = [
      ...first.map((each) => `${each.name.replace(/^new$/, "replacement")}: ${each.type}`),
      `options${needed ? "" : "?"}: Omit<${typeName(rpc)}Options, ${omitted}>`,
    ];
    text += `${comment(schema.description)}${name}(${list.join(", ")}): Promise<${result}>;\n`;
  }
  const call = `this.invoke("${rpc}", ${JSON.stringify(order)}, args)`;
  return `${text}${name}(...args: unknown[]): Promise<unknown> { return ${call}; }\n`;
}

const protocol = readSchema();
const classes: Record<string, string> = { Project: "", Session: "", Files: "" };
let types = "";
for (const [name, schema] of Object.entries(protocol.$defs ?? {})) {
  const more = name === "CommandResult" ? " extends CommandSummary" : "";
  types += `${comment(schema.description)}export interface ${name}${more} ${typeOf(schema)}\n`;
}
for (const [rpc, schema] of entries(protocol.properties?.methods)) {
  const sdk = schema["x-sdk"];
  if (!sdk) continue;
  const given = parameters(schema.properties?.params ?? {}, sdk.class !== "Project");
  const lines = given.map((it) => `${it.help}${it.name}${it.required ? "" : "?"}: ${it.type};\n`);
  types += `export interface ${typeName(rpc)}Options extends Cancellable {\n${lines.join("")}}\n`;
  if (sdk.class && !WRITTEN_BY_HAND.test(rpc)) {
    const name = sdk.name ?? SDK_NAMES[rpc] ?? rpc.replace(/^(session|files)\./, "");
    classes[sdk.class] += method(rpc, camel(name.replaceAll(".", "_")), schema, given);
  }
}
const kinds = entries(protocol.properties?.errors).map(([kind]) => `"${kind}"`);

writeFileSync(
  join(import.meta.dirname, "src/generated.ts"),
  `// Written by generate.ts. Do not edit.
import { type Cancellable, Caller, type CommandSummary, type OnOutput } from "./caller.ts";
export const MAPS: ReadonlySet<string> = new Set(${JSON.stringify([...maps])});
export type ErrorKind = ${kinds.join(" | ")};
${types}${Object.entries(classes)
  .map(([name, body]) => `export class ${name}Calls extends Caller {\n${body}}\n`)
  .join("")}`,
);
