# An agent's adapter for the Agent Client Protocol, on top of that agent's image. versions.json holds the arguments.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
USER 0:0

ARG RESOLVE_BEFORE
ARG PACKAGE
ARG VERSION
ARG PROGRAM
COPY extra-ca.crt /opt/build/
# An adapter's optional packages are a second copy of the agent. npm leaves them out only of an install that is not global.
RUN export HOME=/opt/build NODE_EXTRA_CA_CERTS=/opt/build/extra-ca.crt \
 && npm install --prefix "/opt/${PROGRAM}" --before "${RESOLVE_BEFORE}" --ignore-scripts --omit=optional "${PACKAGE}@${VERSION}" \
 && ln -s "$(realpath -e "/opt/${PROGRAM}/node_modules/.bin/${PROGRAM}")" "/usr/local/bin/${PROGRAM}" \
 && rm -rf /opt/build /tmp/*

USER 1000:1000
