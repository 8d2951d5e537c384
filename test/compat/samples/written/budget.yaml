apiVersion: harness/v1
kind: Harness
metadata: { name: budget }
spec:
  agent: { type: pi, prompt: Go, model: model, budgetUsd: 2.5 }
  env: { OPENAI_API_KEY: key }
