# The tools that every agent gets, and no agent. versions.json holds the value of each argument.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
USER 0:0

# The compilers and Python's headers are there for packages that build native code when they are installed.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      ca-certificates curl fd-find gh git jq less openssh-client procps ripgrep \
      g++ make pkgconf python-is-python3 python3-dev python3-pip python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && ln -sf /usr/bin/fdfind /usr/local/bin/fd

ARG RESOLVE_BEFORE
ARG MISE_VERSION
COPY extra-ca.crt /opt/build/
# Nothing depends on mise, so a registry that has none for this processor does not fail the build. Other errors do.
RUN export HOME=/opt/build NODE_EXTRA_CA_CERTS=/opt/build/extra-ca.crt \
 && mise="@jdxcode/mise-linux-$(node -p process.arch)@${MISE_VERSION}" \
 && if npm install --global --prefix /usr/local --before "${RESOLVE_BEFORE}" --ignore-scripts "${mise}" 2>~/errors; \
    then MISE_OFFLINE=1 mise --help >/dev/null; \
    elif grep -Eq 'code (E404|ETARGET)' ~/errors; then echo "The registry has no ${mise}, so this image has no mise."; \
    else cat ~/errors >&2; exit 1; fi \
 && rm -rf /opt/build

# A sandbox runs as whoever started it, so any uid may write the home, and git accepts a workspace of any owner.
RUN sed -i '/^[^:]*:[^:]*:1000:/d' /etc/passwd /etc/group \
 && echo 'harness:x:1000:1000::/home/harness:/bin/bash' >>/etc/passwd \
 && echo 'harness:x:1000:' >>/etc/group \
 && install -d -o 1000 -g 1000 -m 0777 /home/harness /workspace \
 && printf '[safe]\n\tdirectory = *\n' >>/etc/gitconfig

# What the agent installs comes last on PATH, so that it cannot replace the agent or the Node that runs it.
# Outside a venv, pip installs under the home folder, which Debian allows only with PIP_BREAK_SYSTEM_PACKAGES.
ENV HOME=/home/harness \
    LANG=C.UTF-8 \
    NPM_CONFIG_PREFIX=/home/harness/.local/share/npm \
    NPM_CONFIG_UPDATE_NOTIFIER=false \
    PIP_BREAK_SYSTEM_PACKAGES=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PATH=${PATH}:/home/harness/.local/share/mise/shims:/home/harness/.local/share/npm/bin:/home/harness/.local/bin
USER 1000:1000
WORKDIR /workspace
ENTRYPOINT []
CMD ["bash"]
