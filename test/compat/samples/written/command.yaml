$schema: node_modules/harness/schemas/harness.schema.json
apiVersion: harness/v1
kind: Harness
metadata: { name: command }
spec:
  sandbox: { runtime: docker, image: example/tool, entrypoint: env, file: more.txt, network: bridge }
  command: [make, test]
