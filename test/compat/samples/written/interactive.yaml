apiVersion: harness/v1
kind: Harness
metadata: { name: interactive }
spec:
  agent: { model: model }
  env: { ANTHROPIC_API_KEY: key, OPENAI_API_KEY: key }
