// Talking to the server.

export const root = document.body.dataset.root;

// After a login by token, the CSRF token is on no page: see TokenLogin.
const CSRF = `toolsluice csrf ${root}`;
const UNREACHABLE = "The inbox cannot be reached, so this page may be out of date.";

export async function get(path) {
  // An application's login may redirect, and its page is not a card.
  const response = await send(path, { redirect: "manual", signal: AbortSignal.timeout(30_000) });
  if (response.ok) return response;
  const loggedOut = response.status === 401 || response.type === "opaqueredirect";
  throw new Error(loggedOut ? "You are logged out. Reload the page to log in." : UNREACHABLE);
}

export async function post(path, body = {}) {
  const csrf = document.body.dataset.csrf ?? localStorage.getItem(CSRF) ?? "";
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": csrf };
  const response = await send(`api/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  const answer = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

export async function logIn(token) {
  localStorage.setItem(CSRF, (await post("login", { token })).csrf);
}

export async function logOut() {
  localStorage.removeItem(CSRF);
  await post("logout");
}

function send(path, options) {
  return fetch(`${root}/${path}`, options).catch(() => {
    throw new Error(UNREACHABLE);
  });
}
