// Places the pipeline's nodes on a grid, from left to right. It knows nothing of the page.
//
// A node is `{ id, next, rank }`: `next` are the nodes that it feeds, and a lower `rank` is less
// healthy. Each row holds one path, and an edge that passes a column has a row to itself there, so
// no edge crosses a node.

/** The connected parts of the graph. Nodes with `isShared`, such as buckets, connect nothing. */
export function components(nodes) {
  const leaders = new Map();
  const leaderOf = (node) => (leaders.has(node) ? leaderOf(leaders.get(node)) : node);
  const own = nodes.filter((node) => !node.isShared);
  for (const node of own) {
    for (const next of node.next.filter((it) => !it.isShared)) {
      if (leaderOf(next) !== leaderOf(node)) leaders.set(leaderOf(next), leaderOf(node));
    }
  }
  return [...Map.groupBy(own, leaderOf).values()];
}

/** The worst rank of `node` and of all that it feeds. */
export function worstFrom(node, seen = new Set()) {
  if (seen.has(node)) return Infinity;
  seen.add(node);
  return Math.min(node.rank, ...node.next.map((next) => worstFrom(next, seen)));
}

/**
 * `{ places, edges, rows, columns }` for one component. `nextOf(node)` gives what is drawn after a
 * node. A place is `{ row, column }`, and an edge `{ from, to, lane }`, where `lane` is its row.
 */
export function layOut(nodes, nextOf) {
  const fed = new Set(nodes.flatMap((node) => node.next));
  const starts = nodes.filter((node) => !fed.has(node));
  const roots = starts.length ? starts : nodes.slice(0, 1);

  // Each node stands to the right of all that feed it. An edge that closes a cycle is left out.
  const [forward, open, finished] = [new Map(), new Set(), []];
  const visit = (node) => {
    if (forward.has(node)) return;
    open.add(node);
    forward.set(
      node,
      nextOf(node).filter((next) => !open.has(next)),
    );
    forward.get(node).forEach(visit);
    open.delete(node);
    finished.push(node);
  };
  roots.forEach(visit);
  const places = new Map(finished.map((node) => [node, { column: 0 }]));
  for (const node of finished.toReversed()) {
    for (const next of forward.get(node).map((it) => places.get(it))) {
      next.column = Math.max(next.column, places.get(node).column + 1);
    }
  }

  const edges = [];
  let rows = 0;
  const place = (from, row) => {
    const own = Object.assign(places.get(from), { row });
    let isRowFree = true;
    for (const to of forward.get(from)) {
      const { row: taken, column } = places.get(to);
      const needsLane = taken === undefined || column > own.column + 1;
      const lane = !needsLane ? taken : isRowFree ? row : rows++;
      isRowFree &&= !needsLane;
      edges.push({ from, to, lane });
      if (taken === undefined) place(to, lane);
    }
  };
  roots.forEach((root) => place(root, rows++));
  const columns = Math.max(...[...places.values()].map((it) => it.column)) + 1;
  return { places, edges, rows, columns };
}
