/** Markdown that a model may have written: no HTML, no images, and links only to the web or to a file. */

import MarkdownIt from "markdown-it";

const renderer = new MarkdownIt({ html: false }).disable("image");
const WEB = /^https?:\/\//i;
const FILE = /^(?!\/\/)[\w%./-]+\.\w+([:#]L?\d[\w:-]*)?$/;

/** `withFiles` is for a page whose script opens them. */
export function markdownToHtml(markdown: string, withFiles = false): string {
  renderer.validateLink = (url) => WEB.test(url) || (withFiles && FILE.test(url));
  return renderer.render(markdown);
}
