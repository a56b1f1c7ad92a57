const MAX_MESSAGE_LENGTH = 1024;

/** Shortens text to the length that status keeps. Empty text gives undefined. */
export function cutMessage(text: string | undefined, length = MAX_MESSAGE_LENGTH): string | undefined {
  const message = text?.trimEnd();
  if (!message || message.length <= length) return message || undefined;
  // A slice would keep the whole text alive, and could split a character.
  return `${[...message.slice(0, length)].slice(0, -1).join("")}…`;
}

/** "a, b, c and 4 more" */
export function listNames(names: readonly string[], most = 5): string {
  const rest = names.length - most;
  return names.slice(0, most).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}
