// The build bundles a template as its text.
declare module "*.tmpl" {
  const text: string;
  export default text;
}
