/** Work that is asked for often. */

/** Whatever asks while it is under way costs one more go. The result settles once that is over too. */
export function oneAtATime(work: () => Promise<void>): () => Promise<void> {
  let [going, isDue]: [Promise<void> | undefined, boolean] = [undefined, false];

  async function go(): Promise<void> {
    try {
      while (isDue) {
        isDue = false;
        await work();
      }
    } finally {
      going = undefined;
    }
  }

  return () => {
    isDue = true;
    return (going ??= go());
  };
}
