// Calls to the server. A failure has a `status` (0 if there was no answer), and perhaps the `key`
// of the setting at fault.

const TIMEOUT_MS = 30_000;

export class ApiError extends Error {
  constructor(message, status, key) {
    super(message);
    Object.assign(this, { status, key });
  }
}

export async function call(name, body = {}) {
  const response = await fetch(`/console/api/${name}`, {
    method: "POST",
    headers: { "content-type": "application/json", "x-logferry-console": "1" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (!answer) throw new ApiError("the server does not answer", 0);
  if (response.ok) return answer;
  if (response.status === 401 && name !== "sign-in") {
    dispatchEvent(new CustomEvent("signedout", { detail: answer.message }));
  }
  throw new ApiError(answer.message, response.status, answer.key);
}
