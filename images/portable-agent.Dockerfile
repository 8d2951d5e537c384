# An agent's image, with a copy of the agent in /portable that runs in any other image.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
USER 0:0
COPY portable-agent.mjs /tmp/
RUN node /tmp/portable-agent.mjs
