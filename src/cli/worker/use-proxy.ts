/** A proxy elsewhere cannot reach the simulator or a local model, and should not see their prompts. */
const LOCAL_SERVER = /^http:\/\/(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])(:|\/|$)/;

/** The lower-case name wins, as it does for curl. An empty variable counts as unset. */
function setting(name: string): string | undefined {
  return process.env[name.toLowerCase()] || process.env[name] || undefined;
}

function proxyUrl(name: string): string | undefined {
  const value = setting(name);
  const url = value && (value.includes("://") ? value : `http://${value}`);
  if (!url || (/^(https?|socks5?):/i.test(url) && URL.canParse(url))) return url;
  // The value is not shown, because it may hold a password.
  throw new Error(`${name} must be a URL such as http://proxy.internal:3128.`);
}

/**
 * Sends this process's `fetch` through `HTTPS_PROXY` and `HTTP_PROXY`, except to `NO_PROXY`. It is for a process that
 * Restage owns, and runs before the user's code, which can therefore set a dispatcher of its own.
 */
export async function useProxy(): Promise<void> {
  const [httpProxy = "", httpsProxy = ""] = ["HTTP_PROXY", "HTTPS_PROXY"].map(proxyUrl);
  if (!httpProxy && !httpsProxy) return;
  const { Agent, EnvHttpProxyAgent, setGlobalDispatcher } = await import("undici");
  const direct = new Agent();
  // Many proxies open tunnels only to port 443, so plain HTTP is forwarded.
  const proxied = new EnvHttpProxyAgent({ httpProxy, httpsProxy, noProxy: setting("NO_PROXY"), proxyTunnel: false });
  setGlobalDispatcher(
    proxied.compose(
      (dispatch) => (request, handler) =>
        LOCAL_SERVER.test(String(request.origin)) ? direct.dispatch(request, handler) : dispatch(request, handler),
    ),
  );
}
