// The HTTP client. Dispatches "health" after every request to /health.

const MEGABYTE = 2 ** 20;
const SCORE_URL = "score?face=true&heat_map=true&preview=true";
const RETRY_DELAY_MS = 1000;

/** A request that gave no result. `message` is shown to the examiner. */
export class RequestError extends Error {
  constructor(message, { isRetryable = true } = {}) {
    super(message);
    this.isRetryable = isRetryable;
  }
}

export class ServiceClient extends EventTarget {
  /** The last response of /health, or null before the first. */
  health = null;
  isConnected = false;

  async fetchHealth(signal) {
    try {
      this.health = await fetchJson("health", { signal });
      this.isConnected = true;
      return this.health;
    } catch (error) {
      if (!signal?.aborted) this.isConnected = false;
      throw error;
    } finally {
      this.dispatchEvent(new Event("health"));
    }
  }

  /** Return the response of /score for the File `photo` and the optional File `reference`. */
  async scoreUpload({ photo, reference }, signal) {
    // The service may have restarted with another limit.
    const { max_upload_mb: maxUploadMb } = await this.fetchHealth(signal);
    const files = reference
      ? [{ field: "photo", role: "document", file: photo }, { field: "reference", role: "reference", file: reference }]
      : [{ field: "photo", role: "file", file: photo }];
    checkSizes(files, maxUploadMb);
    const body = new FormData();
    // A file name can identify a person, so the field name is sent in its place.
    for (const { field, role, file } of files) body.append(field, await readFile(file, role), field);
    return fetchJson(SCORE_URL, { method: "POST", body, signal });
  }
}

function checkSizes(files, maxUploadMb) {
  const formatSize = (byteCount) => `${(byteCount / MEGABYTE).toFixed(1)} MB`;
  const totalSize = files.reduce((sum, { file }) => sum + file.size, 0);
  if (totalSize <= maxUploadMb * MEGABYTE) return;
  const causes = files
    .filter(({ file }) => file.size > maxUploadMb * MEGABYTE)
    .map(({ role, file }) => `The ${role} is too large (${formatSize(file.size)}).`);
  const cause = causes.join(" ") || `The two photos together are too large (${formatSize(totalSize)}).`;
  throw new RequestError(`${cause} The limit is ${maxUploadMb} MB.`, { isRetryable: false });
}

/** Read `file` before the upload, because fetch reports an unreadable file as a network error. */
async function readFile(file, role) {
  try {
    return new Blob([await file.arrayBuffer()]);
  } catch {
    const message = `The browser cannot read the ${role}. It is a directory, or was moved or changed.`;
    throw new RequestError(message, { isRetryable: false });
  }
}

async function fetchJson(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (!response) throw new RequestError("The service cannot be reached. Retry when it is running again.");
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  if (response.status === 503 && response.headers.has("Retry-After") && body?.request_id) {
    await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS)); // the service's queue is full
    return fetchJson(url, options);
  }
  if (body?.detail) throw new RequestError(`The service reported an error: ${body.detail}.`);
  if (response.status === 413) {
    throw new RequestError("The upload is too large for the proxy server.", { isRetryable: false });
  }
  throw new RequestError("The service sent no valid response. Retry when it is running again.");
}
