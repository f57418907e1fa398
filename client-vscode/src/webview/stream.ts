/** A run's steps as they arrive. Only the last paragraph is drawn again, so a long answer costs no more for each word. */

import type { Step } from "../conversation/messages";
import { element, fill, markdown } from "./dom";
import { withLinks } from "./links";

const PLAN_TAGS = /<\/?proposed_plan>/g;
const CHECK_LINES = 10;
const LONGEST_OPEN = 20_000; // Characters. A longer block of code is drawn in parts.

export class Stream {
  readonly element = element("div", { className: "steps" });
  tools = 0;
  /** Characters, of all that the agent has said. */
  said = 0;
  private open: { text: string; drawn: HTMLElement } | undefined;

  add({ kind, text }: Step): void {
    if (kind === "text") return this.write(text);
    this.open = undefined;
    if (kind === "check") return this.watch(text);
    this.tools += Number(kind === "tool");
    this.element.append(
      element("div", { className: kind === "tool" ? "tool" : "said", title: kind === "tool" ? text : "" }, text),
    );
  }

  /** Only the end of the check's output. */
  private watch(more: string): void {
    const last = this.element.lastElementChild;
    const box = last?.className === "check" ? last : this.element.appendChild(element("pre", { className: "check" }));
    fill(box, ...withLinks(`${box.textContent}${more}`.split("\n").slice(-CHECK_LINES).join("\n")));
  }

  private write(more: string): void {
    this.said += more.length;
    const [done, text] = split(((this.open?.text ?? "") + more).replace(PLAN_TAGS, ""));
    this.open?.drawn.remove();
    this.open = { text, drawn: markdown(text) };
    this.element.append(...(done ? [markdown(done)] : []), this.open.drawn);
  }
}

/** At the last blank line that is outside a fence. */
function split(text: string): [done: string, open: string] {
  let [fence, cut] = ["", 0];
  for (const { 0: mark, index } of text.matchAll(/^ {0,3}(?:`{3,}|~{3,})|^\n(?=\S)/gm)) {
    if (mark === "\n") cut = fence ? cut : index;
    else fence = !fence ? mark.trim() : mark.trim().startsWith(fence) ? "" : fence;
  }
  if (text.length - cut < LONGEST_OPEN) return [text.slice(0, cut), text.slice(cut)];
  cut = text.lastIndexOf("\n") + 1 || text.length;
  return [text.slice(0, cut), `${fence}\n${text.slice(cut)}`];
}
