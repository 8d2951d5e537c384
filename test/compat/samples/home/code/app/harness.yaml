# Check this file with `harness plan -f FILE`, and run it with `harness apply -f FILE`.
apiVersion: harness/v1
kind: Harness
metadata:
  name: first
spec:
  agent:
    type: claude
    prompt: Review this
  # The sandbox reaches these hosts (auto is the model's), and nothing else. See `harness presets`.
  egress:
    allow:
      - auto
  # The key is taken from your environment and stays outside: the sandbox gets a placeholder.
  env:
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
  hideKeys: true
  timeout: 30m
