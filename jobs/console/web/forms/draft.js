// What has been typed into a form and not saved. It lasts as long as the browser's tab, through a
// reload or the end of a session, and only the key that typed it gets it back.

import { parseExact } from "../server.js";

export function draftOf(key) {
  const name = `draft ${key} ${location.hash}`;
  return {
    /** `{ edits, stored }`, where `stored` is the version of the job that the edits are based on. */
    read: () => parseExact(sessionStorage.getItem(name) ?? "null"),
    write: (edits, stored) =>
      sessionStorage.setItem(name, JSON.stringify({ edits: [...edits], stored })),
    discard: () => sessionStorage.removeItem(name),
  };
}

export const discardAllDrafts = () => sessionStorage.clear();
