// A job file's table, whose settings are named by dotted keys such as `csv.header`.

const isTable = (value) => value?.constructor === Object;

export const at = (table, key) => key.split(".").reduce((inner, part) => inner?.[part], table);

export function put(table, key, value) {
  const [last, ...outer] = key.split(".").reverse();
  if (value === undefined) return;
  outer.reduceRight((inner, part) => (inner[part] ??= {}), table)[last] = value;
}

/** The keys in `table` that none of the `known` keys covers. */
export function keysBeside(known, table, prefix = "") {
  return Object.entries(table).flatMap(([name, value]) => {
    const key = prefix + name;
    if (known.includes(key)) return [];
    const isPartlyKnown = isTable(value) && known.some((it) => it.startsWith(`${key}.`));
    return isPartlyKnown ? keysBeside(known, value, `${key}.`) : [key];
  });
}

/** `[key, before, after]` for each setting that differs, with the values as JSON. */
export function differences(before, after, prefix = "") {
  return Object.keys({ ...before, ...after }).flatMap((name) => {
    const pair = [before[name], after[name]];
    if (pair.every(isTable)) return differences(...pair, `${prefix}${name}.`);
    const [was, is] = pair.map((value) => JSON.stringify(value));
    return was === is ? [] : [[prefix + name, was, is]];
  });
}
