apiVersion: harness/v1
kind: Harness
metadata: { name: resume }
spec:
  agent: { type: pi, model: model, resume: earlier }
  env: { OPENAI_API_KEY: key }
