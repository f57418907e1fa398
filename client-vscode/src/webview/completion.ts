/** The list that completes `@path` anywhere in the box, and `/command` at its start. */

import type { FromScript } from "../conversation/messages";
import { element, fill, post } from "./dom";

const WORD = /(?:^\/|(?<![^\s([,])@)[^\s"]*$/;

export class Completion {
  readonly element = element("ul", { className: "completion", role: "listbox", id: "completion" });
  slashCommands: string[] = [];
  private offered: string[] = [];
  private chosen = 0;

  constructor(private readonly box: HTMLTextAreaElement) {
    box.setAttribute("aria-controls", this.element.id);
    box.addEventListener("input", () => this.look());
    box.addEventListener("blur", () => this.offer([]));
  }

  offerPaths(query: string, paths: string[]): void {
    if (this.word() === `@${query}`) this.offer(paths.map((path) => (/\s/.test(path) ? `@"${path}"` : `@${path}`)));
  }

  /** Whether the key was for the list. */
  takes({ key }: KeyboardEvent): boolean {
    const { length } = this.offered;
    if (!length) return false;
    if (key === "ArrowDown" || key === "ArrowUp")
      this.offer(this.offered, (this.chosen + length + (key === "ArrowUp" ? -1 : 1)) % length);
    else if (key === "Enter" || key === "Tab") this.complete(this.chosen);
    else if (key === "Escape") this.offer([]);
    else return false;
    return true;
  }

  private word(): string {
    return WORD.exec(this.box.value.slice(0, this.box.selectionStart))?.[0] ?? "";
  }

  private look(): void {
    const word = this.word();
    const commands = this.slashCommands.map((name) => `/${name}`).filter((name) => word && name.startsWith(word));
    this.offer(word.startsWith("@") ? this.offered.filter((path) => path.includes(word.slice(1))) : commands);
    if (word.startsWith("@")) post<FromScript>({ type: "findPaths", query: word.slice(1) });
  }

  private complete(index: number): void {
    const end = this.box.selectionStart;
    this.box.setRangeText(`${this.offered[index]} `, end - this.word().length, end, "end");
    this.offer([]);
  }

  private offer(words: string[], chosen = 0): void {
    [this.offered, this.chosen] = [words, chosen];
    const onmousedown = (index: number) => (event: MouseEvent) => {
      event.preventDefault();
      this.complete(index);
    };
    const items = words.map((word, index) =>
      element(
        "li",
        {
          id: `offer-${index}`,
          role: "option",
          ariaSelected: String(index === chosen),
          onmousedown: onmousedown(index),
        },
        word,
      ),
    );
    fill(this.element, ...items);
    this.box.setAttribute("aria-activedescendant", items[chosen]?.id ?? "");
    items[chosen]?.scrollIntoView({ block: "nearest" });
  }
}
