#!/usr/bin/env node
import { partLoader } from "./compiled-parts.js";

partLoader()("./cli-main.cjs");
