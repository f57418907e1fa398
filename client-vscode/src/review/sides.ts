/** The two sides of a proposal's files as read-only documents, and where each hunk lies in them. */

import { Uri, type TextDocumentContentProvider } from "vscode";
import type { Hunk, Run } from "../protocol";
import type { Server } from "../server/server";

export const SCHEME = "patchbay-review";

export interface Side {
  id: string;
  path: string;
  side: "before" | "after";
}

/** A hunk's lines on one side, from zero; `end` is past the last. */
export interface Span {
  hunk: Hunk;
  start: number;
  end: number;
}

/** The patch's fingerprint is part of the address: choosing another candidate gives a run other contents. */
export function sideUri(run: Run, path: string, side: Side["side"], fingerprint: string): Uri {
  return Uri.from({ scheme: SCHEME, path: `/${path}`, query: JSON.stringify({ id: run.id, side, fingerprint }) });
}

export function sideOf(uri: Uri): Side | undefined {
  if (uri.scheme !== SCHEME) return undefined;
  return { ...(JSON.parse(uri.query) as Omit<Side, "path">), path: uri.path.slice(1) };
}

export function sidesProvider(server: Server): TextDocumentContentProvider {
  return {
    async provideTextDocumentContent(uri) {
      const place = sideOf(uri);
      return place && ((await server.contents(place.id, place.path))[place.side] ?? "");
    },
  };
}

export function spans(run: Run, { path, side }: Omit<Side, "id">): Span[] {
  let shift = 0;
  return run.hunks
    .filter((hunk) => hunk.path === path)
    .map((hunk) => {
      const [removed, added] = [lineCount(hunk.old_text), lineCount(hunk.new_text)];
      const start = Math.max(hunk.line - 1 + (side === "after" ? shift : 0), 0);
      if (hunk.kind === "text") shift += added - removed;
      return { hunk, start, end: start + (side === "after" ? added : removed) };
    });
}

export function hunkSize({ kind, old_text, new_text }: Hunk): string {
  return kind === "text" ? `−${lineCount(old_text)} +${lineCount(new_text)}` : kind;
}

function lineCount(text: string): number {
  return text.match(/[^\r\n]*(\r\n|\r|\n)|[^\r\n]+/g)?.length ?? 0;
}
