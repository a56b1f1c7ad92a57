// Plain JavaScript, because scripts/build.js needs it before anything is built. bundle-options.d.ts describes it.
export function bundleOptions(product) {
  const createRequire = `__${product}CreateRequire`;
  return {
    bundle: true,
    format: "esm",
    platform: "node",
    target: "node20.19",
    logLevel: "warning",
    // CommonJS dependencies expect require(), __dirname and __filename, which an ES module lacks.
    banner: {
      js: `import{createRequire as ${createRequire}}from"node:module";const require=${createRequire}(import.meta.url);`,
    },
    define: { __dirname: "import.meta.dirname", __filename: "import.meta.filename" },
  };
}
