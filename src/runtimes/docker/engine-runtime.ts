import { imageNameOf } from "../../images/obtain.js";
import type { EngineSurvey, Runtime } from "../runtime.js";
import type { ClientConfig } from "./engine/client-config.js";
import type { Endpoint } from "./engine/endpoint.js";
import { Engine } from "./engine/engine.js";
import type { EngineTraits } from "./engine/handshake.js";
import { EngineStore, obtainGatewayImage } from "./images/engine-store.js";
import { listKept, removeKept } from "./kept.js";
import { poolIsFull, takenSubnets } from "./network/run-network.js";
import { chooseSubnet } from "./network/subnets.js";
import { open } from "./open.js";
import { prune } from "./remove.js";

export function runtimeOn(endpoint: Endpoint, traits: EngineTraits, config: ClientConfig): Runtime {
  const engine = new Engine(endpoint, traits, config);
  const { name, description, bridgesToMachine, rootless, untested } = traits;
  return {
    facts: { name, description, bridgesToMachine, rootless, untested },
    open: (plan, context) => open(engine, plan, context),
    prune: () => engine.attempt("remove all that dead runs left", prune(engine)),
    survey: surveyOf(engine),
    kept: {
      list: () => engine.attempt("list the kept sandboxes", listKept(engine)),
      remove: (kept) => engine.attempt(`remove the sandbox ${kept}`, removeKept(engine, kept)),
    },
  };
}

function surveyOf(engine: Engine): EngineSurvey {
  return {
    async findImage(software, context) {
      const name = imageNameOf(software, context.env);
      const image = await engine.attempt(`look for ${name}`, new EngineStore(engine, context).inspect(name));
      return { name, present: image !== undefined };
    },
    gatewayImage: (context) =>
      engine.attempt("provide the gateway's image", obtainGatewayImage(new EngineStore(engine, context), context)),
    async freeSubnet(pool) {
      const networks = await engine.attempt("list its networks", engine.docker.listNetworks());
      const subnet = chooseSubnet(pool.ranges, takenSubnets(networks), 0);
      if (!subnet) throw poolIsFull(pool);
      return subnet.cidr;
    },
  };
}
