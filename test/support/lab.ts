// The lab as a test sees it. Tests run on its user machine; test/lab/README.md describes the rest.
import { join } from "node:path";

export const CHECKOUT = join(import.meta.dirname, "../..");
export const LAB_SCRIPT = join(CHECKOUT, "test/lab/lab");
export const LAB_IMAGE = "lab-base";
export const LAB_USER = { uid: 4242, gid: 4242 };
export const insideLab = process.env.LAB_STATE !== undefined;

/** In this lab, `Machine` puts each sandbox on Docker under gVisor. */
export const underGvisor = process.env.LAB_VARIANT === "gvisor";

export const ADDRESSES = {
  resolver: "198.51.100.1",
  machine: "198.51.100.2",
  allowed: "198.51.100.10",
  other: "198.51.100.11",
  model: "198.51.100.12",
  github: "198.51.100.13",
  spare: "198.51.100.20",
  private: "10.99.0.1",
};

/** A file in the lab's state folder, such as `ca.pem`, `cert.pem` or `key.pem`. */
export function labFile(name: string): string {
  if (!process.env.LAB_STATE) throw new Error("this test needs the lab: use describeInLab, and run it with npm test");
  return join(process.env.LAB_STATE, name);
}

/** The command that runs `argv` on the lab's internet: `start(onInternet([...]))`. */
export const onInternet = (argv: string[]): string[] => [LAB_SCRIPT, "net", ...argv];

/** The command that runs `argv` on the real machine. Only for installing from a package registry. */
export const outsideLab = (argv: string[]): string[] => (insideLab ? [LAB_SCRIPT, "outside", ...argv] : argv);
