/** The addresses of a proposal's files, and where each hunk lies in them. */

import { Uri } from "vscode";
import { isUndecided, type FileSides, type Hunk, type Run } from "../protocol";

export const SCHEME = "patchbay-review";

export interface Side {
  id: string;
  path: string;
  side: keyof FileSides;
}

/** A hunk's lines in one document, from zero; `end` is past the last. */
export interface Span {
  hunk: Hunk;
  start: number;
  end: number;
}

/** The manifest puts `mark` after the file's name, so that no tab looks like the real file. */
export function sideUri({ id, path, side }: Side): Uri {
  const mark = side === "after" ? " (proposed)" : undefined;
  return Uri.from({ scheme: SCHEME, path: `/${path}`, query: JSON.stringify({ id, side, mark }) });
}

export function sideOf(uri: Uri): Side | undefined {
  if (uri.scheme !== SCHEME || !uri.query) return undefined;
  const { id, side } = JSON.parse(uri.query) as Side;
  return { id, side, path: uri.path.slice(1) };
}

export function isPicture(path: string): boolean {
  return /\.(png|jpe?g|gif|webp|bmp|ico|avif)$/i.test(path);
}

/** A renamed file is one file, under its new name. */
export function pathsOf(run: Run): string[] {
  return [...new Set(run.hunks.map(({ path }) => path))];
}

/** So that a review resumes where it was left. */
export function undecidedFirst(run: Run): string[] {
  return [...new Set([...run.hunks.filter(isUndecided), ...run.hunks].map(({ path }) => path))];
}

export function formerPath(run: Run, path: string): string {
  return run.hunks.find((hunk) => hunk.path === path && hunk.kind === "rename")?.old_text ?? path;
}

export function fileUri(run: Run, path: string): Uri {
  return Uri.joinPath(Uri.file(run.project), path);
}

/** On the proposed side. What concerns a whole file stands by its first edit, as the lines above may be folded. */
export function spans(run: Run, path: string): Span[] {
  const hunks = run.hunks.filter((hunk) => hunk.path === path);
  const firstEdit = hunks.find(({ kind }) => kind === "text");
  let shift = 0;
  return hunks.map((hunk) => {
    if (hunk.kind !== "text") return { hunk, start: (firstEdit?.line ?? 1) - 1, end: firstEdit?.line ?? Infinity };
    const [start, added] = [hunk.line - 1 + shift, lineCount(hunk.new_text)];
    shift += added - lineCount(hunk.old_text);
    return { hunk, start, end: start + added };
  });
}

export function hunkSize({ kind, old_text, new_text }: Hunk): string {
  return {
    text: `−${lineCount(old_text)} +${lineCount(new_text)}`,
    create: "a new file",
    delete: "deletes this file",
    rename: `renamed from ${old_text}`,
    replace: "replaces the whole file",
    mode: new_text,
  }[kind];
}

export function ignoredMark(run: Run, path: string): string {
  return run.ignored.includes(path) ? ", ignored by git" : "";
}

export function lineCount(text: string): number {
  return text.match(/[^\r\n]*(\r\n|\r|\n)|[^\r\n]+/g)?.length ?? 0;
}
