# yaml-language-server: $schema=policy.schema.json
# For emptying nodes: `recommended`, and pods with claims or scratch volumes move too.
# Name it as `resettle: {drainPolicy: maintenance}`, so that your everyday policy stays as strict.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: default
    pluginConfig:
      - name: DefaultEvictor
        args:
          ignorePvcPods: false
resettle:
  extends: recommended
  # What these volumes hold is lost. A hostPath still keeps its pod where it is.
  disposableVolumes:
    names: ["*"]
    ephemeral: true
