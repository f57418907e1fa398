/** Making elements. A string is always text; only `markdown` makes markup. */

import { markdownToHtml } from "../ui/markdown";

declare function acquireVsCodeApi(): { postMessage(message: unknown): void };

export type Child = Node | string | false | null | undefined;

const host = acquireVsCodeApi();

export function post<Message>(message: Message): void {
  host.postMessage(message);
}

export function onMessage<Message>(receive: (message: Message) => void): void {
  addEventListener("message", ({ data }: MessageEvent<Message>) => receive(data));
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(Object.assign(document.createElement(tag), properties), ...children);
}

export function fill<Parent extends Element>(parent: Parent, ...children: Child[]): Parent {
  parent.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
  return parent;
}

export function markdown(text: string): HTMLElement {
  return Object.assign(element("div", { className: "markdown" }), { innerHTML: markdownToHtml(text, true) });
}

/** The style sheet makes it as high as its text. */
export function growingBox(properties: Partial<HTMLTextAreaElement>): HTMLTextAreaElement {
  return element("textarea", { rows: 1, spellcheck: false, ...properties });
}
