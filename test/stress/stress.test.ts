// One file, because the order matters: the silent streams wait beside all else, and an engine restart would end them.
import { describeEachRuntime, describeInLab, describeOnOneRuntime } from "../support/needs.js";
import { crowd } from "./crowd.js";
import { drafts } from "./drafts.js";
import { engineRestart } from "./engine-restart.js";
import { filters, pushes } from "./filters.js";
import { floods } from "./floods.js";
import { fullDisk } from "./full-disk.js";
import { killsOnBubblewrap } from "./kills-bubblewrap.js";
import { killsOfBackground } from "./kills-detached.js";
import { killsOnDocker } from "./kills-docker.js";
import { besideSilentStreams } from "./silence.js";
import { tunnels } from "./tunnels.js";

besideSilentStreams(() => {
  describeEachRuntime("a crowd of runs", crowd);
  describeEachRuntime("SIGKILL at each step", (runtime) =>
    runtime === "docker" ? killsOnDocker() : killsOnBubblewrap(),
  );
  describeEachRuntime("SIGKILL at each step", killsOfBackground);
  describeEachRuntime("a full disk", fullDisk);
  describeEachRuntime("random data", tunnels);
  describeEachRuntime("a hostile sandbox", floods);
  describeEachRuntime("drafts", drafts);
  describeEachRuntime("the filters", filters);
  describeOnOneRuntime("the filters: pushes at once", pushes);
});
describeInLab("an engine restart", engineRestart);
