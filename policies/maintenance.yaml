# yaml-language-server: $schema=policy.schema.json
# For emptying nodes: pods with claims, emptyDirs or ephemeral volumes move too.
# Name it as `resettle: {drainPolicy: maintenance}`. Your policy's other protections then still hold.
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
