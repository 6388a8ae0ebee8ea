// Calls to the server. A failure has a `status` (0 if there was no answer), and perhaps the `key`
// of the setting at fault.

const TIMEOUT_MS = 30_000;

export class ApiError extends Error {
  constructor(message, status, key) {
    super(message);
    Object.assign(this, { status, key });
  }
}

/** Parses JSON, and keeps each number's digits for when it is written again. */
export const parseExact = (text) =>
  JSON.parse(text, (_, value, context) => {
    if (typeof value !== "number") return value;
    if (context) return String(value) === context.source ? value : JSON.rawJSON(context.source);
    if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    throw new RangeError("this browser would round a long number; use a newer one");
  });

export async function call(name, body = {}, { parse = JSON.parse, timeoutMs = TIMEOUT_MS } = {}) {
  const response = await fetch(`/console/api/${name}`, {
    method: "POST",
    headers: { "content-type": "application/json", "x-logferry-console": "1" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(timeoutMs),
  }).catch(() => null);
  const isJson = response?.headers.get("content-type") === "application/json";
  const text = isJson && (await response.text().catch(() => null));
  if (!text) throw new ApiError("the server does not answer", 0);
  const answer = parse(text);
  if (response.ok) return answer;
  if (response.status === 401 && name !== "sign-in") {
    dispatchEvent(new CustomEvent("signedout", { detail: answer.message }));
  }
  throw new ApiError(answer.message, response.status, answer.key);
}
