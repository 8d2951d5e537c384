# One agent from PyPI, on top of the shell image. versions.json holds the value of each argument but EXTRA_PACKAGES.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
USER 0:0

ARG RESOLVE_BEFORE
ARG PYTHON_PACKAGE
ARG VERSION
ARG PROGRAM
ARG UV_VERSION
# More requirements, separated by spaces.
ARG EXTRA_PACKAGES=
COPY extra-ca.crt /opt/build/
# Only wheels are installed, so no package's code runs until the agent does. Of the environment's programs, only the
# agent's own go on PATH.
RUN cat /etc/ssl/certs/ca-certificates.crt >>/opt/build/extra-ca.crt \
 && export HOME=/opt/build SSL_CERT_FILE=/opt/build/extra-ca.crt PIP_CERT=/opt/build/extra-ca.crt \
 && venv="/opt/${PROGRAM}/venv" \
 && python3 -m venv "${venv}" \
 && "${venv}/bin/pip" install --only-binary :all: "uv==${UV_VERSION}" \
 && "${venv}/bin/uv" pip install --python "${venv}/bin/python" --only-binary :all: --compile-bytecode \
      --exclude-newer "${RESOLVE_BEFORE}" "${PYTHON_PACKAGE}==${VERSION}" ${EXTRA_PACKAGES} \
 && ln -s "${venv}/bin/${PROGRAM}"* /usr/local/bin/ \
 && test -x "/usr/local/bin/${PROGRAM}" \
 && rm -rf /opt/build /tmp/*

USER 1000:1000
