// Puts the server's messages, which speak of job files, beside a form's fields and in its words.

/** The field with this key, or else one within that key or around it. */
export function fieldFor(fields, key) {
  const claims = [
    (field) => field.key === key,
    (field) => key?.startsWith(`${field.key}.`),
    (field) => field.key.startsWith(`${key}.`),
    (field) => field.answersFor?.includes(key?.split(".")[0]),
  ];
  return claims.map((claim) => fields.find(claim)).find(Boolean);
}

function inFormWords(message, fields) {
  // A compiler's report is shown as it is.
  if (message.includes("\n")) return message;
  const labelled = (text, key) => {
    const field = fields.find((it) => [key, `parameter.${key}`].includes(it.key));
    return field ? `“${field.label}”` : text;
  };
  return message
    .replace(/^missing; .*/, "this is needed")
    .replace(/^this is text in quotes; /, "")
    .replace(/, (with no|in) quotes\b/, "")
    .replace(/, as in \w+ = "?([^"]*)"?/, ", such as $1")
    .replace(/\[\[(\w+)\]\]( table)?/g, "$1")
    .replace(/\b(\w+) = "([^"]*)"/g, (text, key, value) => {
      const label = labelled(null, key);
      return label ? `${label} set to ${value}` : text;
    })
    .replace(/`([\w.]+)`|\b([a-z]+(?:_[a-z]+)+)(?=[ ,;]|$)/g, (text, a, b) =>
      labelled(text, a ?? b),
    );
}

/** `{ field, message }`. It has no field if it is about none that is shown. */
export function placed({ key, message }, fields) {
  // A message that asks for another setting belongs beside that one.
  const [, reason, wanted] = message.match(/^(.*); add (?:a )?(\w+)(?: =|,)/) ?? [];
  const other = fields.find((field) => field.key === wanted);
  if (other) return { field: other, message: `this is needed: ${reason}` };
  const [field, words] = [fieldFor(fields, key), inFormWords(message, fields)];
  return { field, message: field || !key ? words : `${key}: ${words}` };
}

/** A warning is one text, which may begin with a key. */
export function placedWarning(text, fields) {
  const [, key, message] = text.match(/^([\w.]+): (.*)/s) ?? [];
  return placed(key ? { key, message } : { message: text }, fields);
}
