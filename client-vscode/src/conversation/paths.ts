/** The project's files, for completing `@path`. */

import { Range, RelativePattern, Uri, window, workspace } from "vscode";
import { awaitsReview, type Run } from "../protocol";
import { pathsOf, sideUri } from "../review/sides";
import { Problem } from "../ui/notify";

const OFFERED = 8;
const SEARCHED = 500;

/** Names that start with the query come first, then the shortest paths. */
export async function findPaths(root: Uri, query: string): Promise<string[]> {
  const anyCase = (letter: string) =>
    /[a-z]/i.test(letter) ? `[${letter.toLowerCase()}${letter.toUpperCase()}]` : letter;
  const pattern = Array.from(query.replace(/[*?[\]{}\\]/g, "?"), anyCase).join("");
  const skipped = "**/{.git,node_modules,.venv,venv,__pycache__,target,dist,build}/**";
  const found = await workspace.findFiles(
    new RelativePattern(root, `{**/*${pattern}*,**/*${pattern}*/*}`),
    skipped,
    SEARCHED,
  );
  const rank = (path: string) =>
    (path.replace(/.*\//, "").toLowerCase().startsWith(query.toLowerCase()) ? 0 : 1000) + path.length;
  const paths = found.map(({ path }) => path.slice(root.path.length + 1));
  return paths.sort((a, b) => rank(a) - rank(b)).slice(0, OFFERED);
}

/** `path:line` or `path#Lline`. A file that the run proposes opens as proposed, as that is what the check saw. */
export async function openPlace(root: Uri | undefined, address: string, run: Run | undefined): Promise<void> {
  const [, name = "", line = "1"] = /^(.*?)(?:[:#]L?(\d+).*)?$/.exec(decodeURI(address)) ?? [];
  const file = root && (name.startsWith("/") ? Uri.file(name) : Uri.joinPath(root, name));
  if (!root || !file?.path.startsWith(`${root.path}/`)) throw new Problem(`${name} is no file of this project.`);
  const path = file.path.slice(root.path.length + 1);
  const isProposed = run && awaitsReview(run) && pathsOf(run).includes(path);
  const selection = new Range(Number(line) - 1, 0, Number(line) - 1, 0);
  await window.showTextDocument(isProposed ? sideUri({ id: run.id, path, side: "after" }) : file, { selection });
}
