// The official TypeScript client, given only the /mcp URL. It prints each step for the test.
import { createServer } from "node:http";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const url = new URL(process.argv[1]);

const listener = createServer();
await new Promise((listening) => listener.listen(0, "127.0.0.1", listening));
const redirectUrl = `http://127.0.0.1:${listener.address().port}/callback`;
const callback = new Promise((arrived) =>
  listener.on("request", (request, response) => {
    response.end("done");
    arrived(new URL(request.url, redirectUrl).searchParams);
  }),
);

const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: {
    client_name: "TypeScript client",
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
  },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  redirectToAuthorization: (address) => console.log(`open ${address}`),
};
const transport = () => new StreamableHTTPClientTransport(url, { authProvider });
const newClient = () => new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });

const first = transport();
try {
  await newClient().connect(first);
} catch (error) {
  if (!(error instanceof UnauthorizedError)) throw error;
  await first.finishAuth(await callback);
}

const client = newClient();
await client.connect(transport());
await client.callTool({ name: "store_memory", arguments: { content: "The ferry leaves at nine." } });
kept.tokens.access_token = "no.longer.valid";
const found = await client.callTool({ name: "search_memory", arguments: { query: "ferry" } });
console.log(`found ${found.content[0].text}`);
process.exit(0);
