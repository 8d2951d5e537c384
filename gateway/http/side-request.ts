/** A request that a filter makes itself, such as for the date of a release. */
import type { Attempt } from "../admission/connection.js";
import type { Context } from "../context.js";
import { Body } from "../filters/body.js";
import type { SideRequest, SideResponse } from "../filters/filter.js";
import { DialError, withDeadline } from "../outbound/faults.js";
import { authorityOf } from "../policy/index.js";
import { Forwarding } from "./forwarding.js";
import { HeaderList } from "./headers.js";
import type { Upstream } from "./upstream.js";

export async function sideRequest(context: Context, upstream: Upstream, side: SideRequest): Promise<SideResponse> {
  const { target, isSecure, method = "GET", path, maxBytes } = side;
  const attempt: Attempt = { via: "http", target, request: { method, path, details: { by: "gateway" } } };
  const authority = authorityOf(target, isSecure);
  const headers = new HeaderList([...(side.headers ?? [])]);
  headers.set("Accept-Encoding", "gzip");
  const body = new Body(context.heldBytes);
  if (side.body) body.replace(side.body);
  const request = { target, isSecure, authority, method, path, headers, body, framing: [], isWebSocket: false };
  const filters = context.inspection?.filters.forSideRequests.filter((filter) => filter.covers(target)) ?? [];
  const forwarding = new Forwarding(context, upstream, { attempt, request, filters });

  const read = async (): Promise<SideResponse> => {
    const response = await forwarding.send();
    return { status: response.status, headers: response.headers, body: await response.body.read(maxBytes) };
  };
  try {
    const response = await withDeadline(read(), context.limits.sideRequestMs);
    await forwarding.end();
    return response;
  } catch (error) {
    forwarding.cut(error instanceof Error ? error : new DialError("failed"));
    await forwarding.end(error);
    throw error;
  }
}
