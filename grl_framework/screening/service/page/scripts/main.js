// Creates the page's components and connects them.

import { ServiceClient } from "./service-client.js";
import { CaseStore } from "./case-store.js";
import { UploadQueue } from "./upload-queue.js";
import { initialiseInputs } from "./inputs.js";
import { initialiseToolbar } from "./toolbar.js";
import { initialiseCaseList } from "./case-list.js";
import { initialiseCaseView } from "./case-view.js";
import { initialiseNavigation } from "./navigation.js";
import { initialiseServiceStatus } from "./service-status.js";

const client = new ServiceClient();
const store = new CaseStore();
const queue = new UploadQueue(store, client);
const navigation = initialiseNavigation(store);

initialiseServiceStatus(client);
initialiseToolbar(store, queue);
initialiseCaseList(store, navigation.openCase);
initialiseCaseView(store, client);
initialiseInputs(client, (uploads) => {
  const cases = store.addCases(uploads);
  queue.enqueueCases(cases);
  navigation.showNewCases(cases);
});

// A failure is shown by the service status, and every upload requests /health again.
client.fetchHealth().catch(() => {});
