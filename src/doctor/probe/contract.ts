/** What the probe is asked to try. Each address and port is that of a server which the doctor has started. */
export interface Orders {
  /** Marks what the probe sends, so that a stranger's packet is not taken for a leak. */
  token: string;
  listedPort: number;
  unlistedPort: number;
  udpPort: number;
  machineAddresses: string[];
  /** A name that no list allows, under a domain that never resolves. */
  unlistedName: string;
  /** A file of the user's machine that lies in no mount. */
  privateFile: string;
}

/** What only the sandbox can tell. Whether anything got out is judged at the servers. */
export interface Observations {
  /** The fields of /proc/self/status. */
  status: Record<string, string | undefined>;
  seesPrivateFile: boolean;
}
