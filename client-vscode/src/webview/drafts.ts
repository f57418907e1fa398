/** The boxes whose text belongs to the conversation that is shown. */

import type { FromScript } from "../conversation/messages";
import { post } from "./dom";

let [conversation, texts]: [string | undefined, Record<string, string>] = [undefined, {}];

export function asDraft(box: HTMLTextAreaElement, name: string): void {
  box.dataset.draft = name;
  box.value = texts[name] ?? box.value;
  box.addEventListener("input", () => keep(box));
}

export function keep({ dataset: { draft: name = "" }, value: text }: HTMLTextAreaElement): void {
  texts[name] = text;
  post<FromScript>({ type: "draft", conversation, name, text });
}

export function enter(id: string | undefined): void {
  [conversation, texts] = [id, {}];
}

/** What was typed while they were on their way is newer. */
export function restore(id: string | undefined, stored: Record<string, string>): void {
  if (id !== conversation) return;
  texts = { ...stored, ...texts };
  for (const box of document.querySelectorAll<HTMLTextAreaElement>("textarea[data-draft]")) {
    const text = texts[box.dataset.draft ?? ""];
    if (text !== undefined && text !== box.value) box.value = text;
  }
}
