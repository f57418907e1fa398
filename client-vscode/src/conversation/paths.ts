/** The project's files, for completing `@path`. */

import { RelativePattern, workspace, type Uri } from "vscode";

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
