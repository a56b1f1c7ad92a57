import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { createCommandTree } from "../command-tree.js";
import { shellWord } from "../task/shell-word.js";
import { positionIn } from "./position.js";
import { suggest } from "./suggest.js";
import { expandWord, splitWords } from "./words.js";

const NAMES = {
  ClusterJob: ["audit"],
  ClusterCronJob: ["nightly"],
  NodeSetup: ["nsu/trust"],
  Node: ["n1", "n2", "m1"],
  Namespace: ["default", "ops"],
};

async function complete(line, names = NAMES, program = createCommandTree()) {
  const position = positionIn(program, splitWords(line));
  if (!position) return "";
  const found = await suggest(position, async (kinds) => kinds.flatMap((k) => names[k].map((value) => ({ value }))));
  return typeof found === "string" ? `<${found}>` : found.map(({ value }) => value).join(" ");
}

describe("what TAB offers", () => {
  it.each([
    ["st", "status"],
    ["_", ""],
    ["-n ops --context=x st", "status"],
    ["help st", "status"],
    ["kit create ", "api webhook help"],
    ["nonsense ", ""],
    ["completion ", "bash zsh fish"],
    ["run --max", "--max-parallel --max-failures"],
    ["run --kube", "--kubeconfig"],
    ["kit init --kube", ""],
    ["plan --deta", ""],
    ["run --approve ", "after-canary every-group"],
    ["run --executor=P", "Pod"],
    ["status -Ao ", "json yaml"],
    ["kit create api --namespaced ", "true false"],
    ["kit create api --namespaced --k", "--kind"],
    ["run -f ", "<files>"],
    ["run --script=", "<files>"],
    ["run --copy ca", "<files>"],
    ["run --copy ca.crt:/e", ""],
    ["run --fetch /", ""],
    ["--kubeconfig ", "<files>"],
    ["sandbox --load-image ", "<files>"],
    ["run --output-dir ", "<folders>"],
    ["logs --output-dir ", "<folders>"],
    ["run ", ""],
    ["run --shell '--nodes ", ""],
    ["run -- ls --ho", ""],
    ["status ", "audit nightly nsu/trust"],
    ["logs -f n", "nightly nsu/trust"],
    ["logs --node n1 a", "audit"],
    ["logs audit ", ""],
    ["pause ", "audit nsu/trust"],
    ["cancel ", "audit"],
    ["trigger ", "nightly"],
    ["status -n ", "default ops"],
    ["run --healthy o", "ops"],
    ["run --nodes n", "n1 n2"],
    ["run --exclude=n1,", "n1,n2 n1,m1"],
    ["logs audit --node m1,n", "m1,n1 m1,n2"],
    ["skip audit n1 ", "n2 m1"],
    ["sandbox restart-node m", "m1"],
    ["sandbox --nodes ", ""],
  ])("after `%s`: %s", async (line, expected) => {
    expect(await complete(line)).toBe(expected);
  });

  it("knows a new command and its flags from how they are declared", async () => {
    const program = createCommandTree();
    program.command("fresh").argument("<name>").option("--from <file>").option("--nodes <a,b>");
    expect(await complete("fresh ", NAMES, program)).toBe("audit nightly nsu/trust");
    expect(await complete("fresh --from ", NAMES, program)).toBe("<files>");
    expect(await complete("fresh --nodes m", NAMES, program)).toBe("m1");
  });

  it("has no value that a shell would read as more than a word", async () => {
    const names = { ...NAMES, Node: ["$(id)", "`id`", "a b", "a;b", "a\n:0", "a\x1b[2J", "*", "fine"] };
    expect(await complete("run --nodes ", names)).toBe("fine");
    expect(await complete("run --nodes $(id),", names)).toBe("");
  });
});

describe("reading the line", () => {
  it.each(["-n ops status ", "status -nops ", "status --namespace=ops ", "status -n x -An 'ops' "])(
    "finds the namespace in `%s`",
    (line) => expect(positionIn(createCommandTree(), splitWords(line)).values.get("namespace")).toBe("ops"),
  );

  it("gives back any words that were quoted", () => {
    const word = fc.string({ unit: fc.constantFrom(..."a '\"\\$=\té") });
    const survives = (words) => {
      expect(splitWords(words.map(shellWord).join("  "))).toEqual(words);
    };
    fc.assert(fc.property(fc.array(word, { minLength: 1 }), survives), { seed: 1 });
  });

  it("reads escapes, a continued line and a quote that is still open", () => {
    expect(splitWords(' a\\ b "c \\"d\\" \\e" \\\n \'f g')).toEqual(["a b", 'c "d" \\e', "f g"]);
  });

  it("expands the home folder and variables, and nothing else", () => {
    const env = { HOME: "/home/me", STAGE: "prod" };
    expect(expandWord(`~/$STAGE/\${STAGE}/~/$UNSET/$(id)`, env)).toBe("/home/me/prod/prod/~/$UNSET/$(id)");
  });
});
