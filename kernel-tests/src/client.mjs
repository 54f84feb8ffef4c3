// @ts-check
// Drives the MCP server that its arguments name, with the SDK in $SDK. Each line of input is `TOOL [JSON]`, or `list`.
// Lines that end in `&` are called at once, and each result is printed as a line of JSON.
import { readFileSync } from "node:fs";

// Before the SDK makes the input non-blocking.
const lines = readFileSync(0, "utf8").trim().split("\n");
const { Client } = await import(`${process.env.SDK}/dist/esm/client/index.js`);
const { StdioClientTransport } = await import(`${process.env.SDK}/dist/esm/client/stdio.js`);
const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "0" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

/** @param {string} line */
async function call(line) {
  const [name, ...input] = line.split(" ");
  if (name === "list") return client.listTools();
  return (await client.callTool({ name, arguments: JSON.parse(input.join(" ") || "{}") })).structuredContent;
}

/** @type {Promise<void>[]} */
const open = [];
for (const line of lines) {
  open.push(call(line.trim().replace(/&$/, "")).then((result) => console.log(JSON.stringify(result))));
  if (!line.endsWith("&")) await Promise.all(open);
}
await Promise.all(open);
await client.close();
