// A real OpenID provider on loopback. Each account is a JSON file of claims in the given folder.
import { generateKeyPairSync, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const folder = process.argv[1];
const account = (id) => JSON.parse(readFileSync(`${folder}/${id}.json`));
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
// Not 127.0.0.1, so that to a browser it is another site than memhold.
const issuer = `http://localhost:${server.address().port}`;

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "memhold",
      client_secret: "shared-secret",
      application_type: "native", // lets memhold be on any port
      redirect_uris: ["http://127.0.0.1/oauth/idp/callback"],
    },
  ],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified", "hd"], profile: ["name", "realm"] },
  findAccount: (_, id) => ({ accountId: id, claims: () => ({ sub: id, ...account(id) }) }),
});

// An account's `fault` changes the header or the claims of its ID tokens.
function spoil(idToken) {
  const [header, claims] = idToken.split(".", 2).map((p) => JSON.parse(Buffer.from(p, "base64url")));
  const { fault } = account(claims.sub);
  if (!fault) return idToken;
  const text = [{ ...header, ...fault.header }, { ...claims, ...fault.claims }]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${text}.${fault.signature ?? sign("sha256", text, privateKey).toString("base64url")}`;
}

provider.use(async (ctx, next) => {
  await next();
  if (ctx.body?.id_token) ctx.body.id_token = spoil(ctx.body.id_token);
  // Its pages would load a font from the internet.
  if (typeof ctx.body === "string") ctx.body = ctx.body.replace(/@import .*/, "");
});
server.on("request", provider.callback());
console.log(issuer);
