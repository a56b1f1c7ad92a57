import { accessSync, constants, readFileSync, rmSync, writeFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { parseAllDocuments } from "yaml";
import { decodeText } from "../../core/text.js";
import { type Fetch, fetchUrl } from "./agent.js";
import { dataOrFile, readKubeconfig } from "./kubeconfig-file.js";

// Allows for a server whose clock is ahead.
const EXPIRY_MARGIN_MS = 10_000;

type Settings = Record<string, string | undefined>;

/**
 * The ID token of a user with `auth-provider: oidc`. An expired one is refreshed and saved in the kubeconfig, as kubectl
 * does: a provider may accept each refresh token only once, so not saving the next one would log the user out.
 */
export async function idTokenOf({ file = "", name }: { file?: string; name?: string }): Promise<string> {
  // Read the file again, because kubectl may have refreshed the tokens since we started.
  const provider = readKubeconfig(file).users.find((each) => each.name === name)?.user?.["auth-provider"];
  if (provider?.name !== "oidc") {
    throw new Error(`the auth-provider "${provider?.name}" is not supported, nor by kubectl. Use a credential plugin.`);
  }
  const settings: Settings = provider.config ?? {};
  const current = settings["id-token"];
  if (current && Date.now() + EXPIRY_MARGIN_MS < expiryOf(current)) return current;
  // Find out that the tokens cannot be saved before the refresh token is spent.
  accessSync(file, constants.W_OK);
  withLock(file, () => {});
  const tokens = await refresh(settings);
  withLock(file, () => {
    const position = readKubeconfig(file).users.findIndex((each) => each.name === name);
    const documents = parseAllDocuments(decodeText(readFileSync(file)), { uniqueKeys: false });
    for (const [key, token] of Object.entries(tokens)) {
      documents[0]?.setIn(["users", position, "user", "auth-provider", "config", key], token);
    }
    writeFileSync(file, documents.map((document) => document.toString({ lineWidth: 0 })).join(""));
  });
  return tokens["id-token"];
}

/** kubectl takes the same lock. It is never held across a request, when Ctrl-C could leave it behind. */
function withLock(file: string, write: () => void): void {
  writeFileSync(`${file}.lock`, "", { flag: "wx" });
  try {
    write();
  } finally {
    rmSync(`${file}.lock`);
  }
}

function expiryOf(token: string): number {
  try {
    return JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString()).exp * 1000;
  } catch {
    throw new Error("the id-token is not a JSON Web Token.");
  }
}

async function refresh(settings: Settings) {
  const { "idp-issuer-url": issuer, "client-id": id, "client-secret": secret = "", "refresh-token": spent } = settings;
  if (!issuer || !id || !spent) {
    throw new Error("the id-token has expired, and a refresh needs idp-issuer-url, client-id and refresh-token.");
  }
  const ca = dataOrFile(settings["idp-certificate-authority-data"], settings["idp-certificate-authority"]);
  async function ask(url: string, request: Fetch = {}): Promise<Settings> {
    if (!/^https:/i.test(url)) throw new Error(`the OIDC provider's address ${url} is not an https:// URL.`);
    const response = await fetchUrl(url, { ...request, ca });
    const body = await text(response);
    if (response.statusCode === 200) return JSON.parse(body);
    throw new Error(`${url} answered HTTP ${response.statusCode}: ${body.trim().slice(0, 200)}`);
  }
  const { token_endpoint: endpoint } = await ask(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
  if (!endpoint) throw new Error(`${issuer} names no token_endpoint.`);
  const grant = { grant_type: "refresh_token", refresh_token: spent };
  const auth = `${encodeURIComponent(id)}:${encodeURIComponent(secret)}`;
  // Some providers want the client's name and secret in a header, and others in the form.
  const { id_token, refresh_token } = await ask(endpoint, { form: grant, auth }).catch(() =>
    ask(endpoint, { form: { ...grant, client_id: id, ...(secret && { client_secret: secret }) } }),
  );
  if (!id_token) throw new Error(`${endpoint} gave no id_token. Log in with the scope "openid".`);
  return { "id-token": id_token, "refresh-token": refresh_token || spent };
}
