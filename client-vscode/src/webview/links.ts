/** Places in the project's files, as links. The extension decides whether one may be opened. */

import type { FromScript } from "../conversation/messages";
import { element, post, type Child } from "./dom";

/** As pytest, jest, go, cargo and Python's tracebacks name a line. */
const PLACE = /([\w./-]+\.\w+)(?::|", line )(\d+)/g;

export function withLinks(output: string): Child[] {
  const parts: Child[] = [];
  let from = 0;
  for (const { 0: text, 1: path, 2: line, index } of output.matchAll(PLACE)) {
    const link = element("a", {}, text);
    link.setAttribute("href", `${path}:${line}`);
    parts.push(output.slice(from, index), link);
    from = index + text.length;
  }
  return [...parts, output.slice(from)];
}

export function followLink(event: MouseEvent): void {
  const address = (event.target as Element).closest("a")?.getAttribute("href");
  if (!address || /^https?:/i.test(address)) return;
  event.preventDefault();
  event.stopPropagation();
  post<FromScript>({ type: "open", address });
}
