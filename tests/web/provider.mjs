// Runs npm's oidc-provider on loopback until standard input closes. Each start makes a new signing key.
import { createPrivateKey, generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";

const { default: Provider } = await import(`${process.argv[2]}/lib/index.js`);
const { port, client, accounts, certificate } = JSON.parse(process.argv[3]);
const issuer = `${certificate ? "https" : "http"}://127.0.0.1:${port}`;
// Node can deadlock in a garbage collection while it exports a key that it has just generated, so this is a copy.
const privateKeyEncoding = { type: "pkcs8", format: "pem" };
const privateKey = createPrivateKey(generateKeyPairSync("rsa", { modulusLength: 2048, privateKeyEncoding }).privateKey);

const provider = new Provider(issuer, {
  clients: [client],
  claims: { email: ["email", "email_verified"], profile: ["preferred_username"], groups: ["groups"] },
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  pkce: { required: () => true },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({ sub: id, email: `${id}@example.com`, email_verified: true, groups: accounts[id] }),
  }),
});
// Its own pages would load a font from the internet.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\([^)]*\);/g, "");
});

const pem = certificate && readFileSync(certificate);
const server = pem ? https.createServer({ key: pem, cert: pem }) : http.createServer();
server.on("request", provider.callback()).listen(port, "127.0.0.1", () => console.log(issuer));
process.stdin.on("end", () => process.exit()).resume();
