// A certified OpenID provider on loopback. Its login form takes the person's claims, as JSON.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const provider = new Provider(`http://localhost:${process.env.PORT}`, {
  clients: [{
    client_id: "acuse",
    client_secret: "a secret for tests",
    // So that any port on loopback will do.
    application_type: "native",
    redirect_uris: ["http://127.0.0.1/ops/login/callback"],
  }],
  claims: { email: ["email", "email_verified", "xms_edov"] },
  conformIdTokenClaims: false,
  features: { devInteractions: { enabled: false } },
  findAccount(_context, sub) {
    const { by_userinfo_alone, xms_edov, ...claims } = JSON.parse(sub);
    // As in Microsoft Entra, only the ID token holds xms_edov.
    const inToken = by_userinfo_alone ? {} : { ...claims, xms_edov };
    return { accountId: sub, claims: (use) => ({ sub, ...(use === "id_token" ? inToken : claims) }) };
  },
});

async function logIn(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><input name="claims"><button>Authorize</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("claims");
  if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: "acuse" });
  grant.addOIDCScope("openid email");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const answer = provider.callback();
createServer((request, response) => (request.url.startsWith("/interaction/") ? logIn : answer)(request, response))
  .listen(process.env.PORT, "127.0.0.1", () => console.log("listening"));
