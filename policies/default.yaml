# yaml-language-server: $schema=policy.schema.json
# Another name for `recommended`.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
resettle:
  extends: recommended
