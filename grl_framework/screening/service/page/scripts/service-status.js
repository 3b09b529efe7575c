// The header's line on the connection and the loaded detector.

const SHORT_HASH_LENGTH = 12;

export function initialiseServiceStatus(client) {
  const status = document.querySelector("#service-status");
  client.addEventListener("health", () => {
    status.dataset.connected = client.isConnected;
    status.textContent = client.isConnected ? describeHealth(client.health) : "The service cannot be reached";
  });
}

function describeHealth({ detector, detector_sha256: sha256, max_upload_mb: maxUploadMb }) {
  return `${detector || "Detector"} · ${sha256.slice(0, SHORT_HASH_LENGTH)} · up to ${maxUploadMb} MB`;
}
