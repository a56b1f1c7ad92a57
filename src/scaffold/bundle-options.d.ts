import type { BuildOptions } from "esbuild";

/**
 * The esbuild options for this package, and for an operator that is written with it. An operator's bundle contains the
 * package's, and esbuild cannot rename what a banner declares, so each product has a name of its own in the banner.
 */
export function bundleOptions(product: "package" | "operator"): BuildOptions & { banner: { js: string } };
