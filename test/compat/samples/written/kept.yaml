apiVersion: harness/v1
kind: Harness
metadata: { name: compat-kept }
spec:
  sandbox: { image: lab-base, keep: true }
  source: { repo: "${REPOSITORY:-https://example.com/project}", ref: main }
  command: [cat, README]
