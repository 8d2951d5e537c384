# hermes, on top of the shell image. versions.json holds the value of each argument but SPEECH.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
USER 0:0

ARG RESOLVE_BEFORE
ARG VERSION
ARG COMMIT
ARG UV_VERSION
# Any value adds speech recognition and synthesis.
ARG SPEECH=
COPY extra-ca.crt /opt/build/
# hermes is released as a source tree and runs from it, hence the checkout and --editable.
RUN cat /etc/ssl/certs/ca-certificates.crt >>/opt/build/extra-ca.crt \
 && export HOME=/opt/build SSL_CERT_FILE=/opt/build/extra-ca.crt \
 && export PIP_CERT="${SSL_CERT_FILE}" GIT_SSL_CAINFO="${SSL_CERT_FILE}" \
 && git init --quiet /opt/hermes/source \
 && git -C /opt/hermes/source fetch --depth 1 https://github.com/NousResearch/hermes-agent.git "${COMMIT}" \
 && git -C /opt/hermes/source checkout --quiet "${COMMIT}" \
 && python3 -m venv /opt/hermes/venv \
 && /opt/hermes/venv/bin/pip install --only-binary :all: "uv==${UV_VERSION}" \
 && /opt/hermes/venv/bin/uv --directory /opt/hermes/source pip install --python /opt/hermes/venv/bin/python \
      --compile-bytecode --exclude-newer "${RESOLVE_BEFORE}" \
      --editable '.[acp,anthropic,mcp]' ${SPEECH:+faster-whisper kokoro-onnx} \
 && ln -s /opt/hermes/venv/bin/hermes /usr/local/bin/hermes \
 && /opt/hermes/venv/bin/pip show hermes-agent | grep -Fx "Version: ${VERSION}" \
 && hermes --version \
 && rm -rf /opt/build /opt/hermes/source/.git

ENV HERMES_DISABLE_LAZY_INSTALLS=1
USER 1000:1000
