apiVersion: harness/v1
kind: Harness
metadata: { name: cluster }
spec:
  sandbox: { runtime: kubernetes, image: example/agent, restart: always }
  target: { context: production, namespace: agents }
  source: { repo: https://example.com/acme/app.git, ref: v1.10, destination: /src }
  command: make serve
  egress: { allow: [allowed.test] }
  env: { ANTHROPIC_API_KEY: "${ANTHROPIC_API_KEY}" }
  hideKeys: true
