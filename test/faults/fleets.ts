export const batchesOf = (size) => ({ type: "batch", batch: { size, order: "alphabetical" } });

export const namesOf = (count) => Array.from({ length: count }, (_, index) => `n${String(index).padStart(3, "0")}`);

export const plainNodes = (names) => Object.fromEntries(names.map((node) => [node, {}]));

export const fleetOf = (cluster, executor, nodes) => cluster.fleetsUnder(executor)(plainNodes(nodes));
