import { imageNameOf } from "../../images/obtain.js";
import type { EngineSurvey } from "../runtime.js";
import type { Engine } from "./engine/engine.js";
import { EngineStore } from "./images/engine-store.js";
import { obtainGatewayImage } from "./images/gateway-image.js";
import { hostRoutes } from "./network/host-routes.js";
import { poolIsFull, subnetsOf } from "./network/run-network.js";
import { chooseSubnet } from "./network/subnets.js";

export function surveyOf(engine: Engine): EngineSurvey {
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
      const subnet = chooseSubnet(pool.ranges, [...subnetsOf(networks), ...hostRoutes()], 0);
      if (!subnet) throw poolIsFull(pool);
      return subnet.cidr;
    },
  };
}
