apiVersion: harness/v1
kind: Harness
metadata: { name: agent }
spec:
  sandbox:
    runtime: docker
    image: example/agent
    verify: false
    workspace: .
    workdir: /tmp
    mountEntireHome: false
    volumes: ["more.txt:/more.txt:ro", { source: allowlist.txt, target: /list, readOnly: true, options: [z] }]
    ports: ["127.0.0.1:8080:80"]
  agent:
    type: pi
    prompt: Fix ${TASK:-the build}
    model: small
    modelUrl: http://localhost:4321
    local: true
    args: [--verbose]
    ephemeral: true
    skills: false
    contextFiles: false
    json: true
    maxTokens: 1000
  egress:
    allow: [allowed.test, "!denied.test"]
    mode: ask
    requests: [GET other.test/a/**]
    maxUpload: [1MB, allowed.test=1KiB]
    upstreamProxy: http://proxy.test:3128
    gatewayNetwork: outer
    gatewayCa: ca.pem
  env: { TOKEN: value }
  envFiles: [variables.env]
  secrets: [TOKEN@allowed.test]
  payloads:
    - { path: /tmp/task.md, content: Fix it. }
    - { path: /tmp/check, file: more.txt, mode: 755 }
  setup: { command: npm ci, egress: [setup.test] }
  timeout: 1h30m
  output: { auditLog: ../audit.jsonl, resultFile: ../result.json, quiet: true }
