/** Keep users' and models' text from being read as markup. */

/** A notification runs `[label](command:...)`, and labels draw `$(icon)`. A zero-width space undoes both. */
export function inert(text: string): string {
  return text.replace(/([\]$])\(/g, "$1\u200b(");
}

/** The start of a text, for a label. */
export function label(text: string, length = 60): string {
  const characters = Array.from(
    text
      .slice(0, length * 8)
      .trim()
      .replace(/\s+/g, " "),
  );
  return inert(characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : characters.join(""));
}

/** For what the user is to allow: a character that would be hidden, or would turn the text, is written as its code. */
export function spelledOut(text: string): string {
  return text.replace(/(?!\n)[\p{Cc}\p{Cf}]/gu, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

export function dollars(amount: number): string {
  return `$${amount.toFixed(amount > 0 && amount < 0.1 ? 3 : 2)}`;
}
