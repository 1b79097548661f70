// Decides whether a header or setting holds a credential. A wrong yes spoils a true answer, and a wrong no is a leak.

const CREDENTIAL_WORD = /^(o?auth(orization|entication|[nz])?|bearer|cookie|credentials?|jwt|key|pass|pwd|sig)$/;
/** For names that are written as one word, such as `apikey` and `PGPASSWORD`. */
const CREDENTIAL_ENDING =
  /((api|access|auth|app|client|license|master|private|secret|subscription)key|token|secret|passw(or)?d|passphrase|signature)$/;
/** Keys that label a request and tokens of a vocabulary or a list. None of them gives access to anything. */
const HARMLESS_NAME =
  /\b((idempotency|cache|dedupe?|deduplication|partition|shard|sort|routing|affinity|public) key|(idempotency|page|continuation|[be]os|pad|stop) token)$/;
/** A name that ends in one of these describes a credential, as `x-api-key-id` does, and does not hold it. */
const DESCRIBING_WORD = /^(id|name|type|method|scheme|provider|version|user|email|url|region)$/;
/** What people give to a local server that takes no key, since SDKs insist on one. */
const PLACEHOLDER = /^(sk-)?(no|not|dummy|placeholder)([-_ ](api|key|needed|required|used))*$/i;

/** Whether the value must be taken out of an answer that repeats it. */
export function isCredential(name: string, value: string): boolean {
  const words = wordsOf(name);
  const last = words.at(-1) ?? "";
  if (!isGuardable(value) || HARMLESS_NAME.test(words.join(" "))) return false;
  if (namesCredential(last)) return true;
  // Here the name is in doubt, as `x-api-key-v2` and `x-token-policy` are, so the value decides.
  return words.some(namesCredential) && !DESCRIBING_WORD.test(last) && looksGenerated(value);
}

/** Whether the text has a long run of letters and digits together, which words and identifiers rarely have. */
export function looksGenerated(value: string): boolean {
  return (value.match(/[a-z\d]{12,}/gi) ?? []).some(mixesLettersAndDigits);
}

function wordsOf(name: string): string[] {
  const spaced = name.replace(/(?<=[a-z])(?=[A-Z])/g, " ");
  return spaced.toLowerCase().match(/[a-z\d]+/g) ?? [];
}

function namesCredential(word: string): boolean {
  return CREDENTIAL_WORD.test(word) || CREDENTIAL_ENDING.test(word);
}

/** A short word or number, such as the key "ollama", protects nothing and may well be part of a true answer. */
function isGuardable(value: string): boolean {
  if (PLACEHOLDER.test(value)) return false;
  return value.length >= 12 || (value.length >= 8 && mixesLettersAndDigits(value));
}

function mixesLettersAndDigits(text: string): boolean {
  return /[a-z]/i.test(text) && /\d/.test(text);
}
