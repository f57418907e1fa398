/** Markdown that a model may have written: no HTML, no images, and only web links. */

import MarkdownIt from "markdown-it";

const renderer = new MarkdownIt({ html: false }).disable("image");
renderer.validateLink = (url) => /^https?:\/\//i.test(url);

export function markdownToHtml(markdown: string): string {
  return renderer.render(markdown);
}
